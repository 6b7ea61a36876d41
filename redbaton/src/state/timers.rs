//! Timers that cost little to move or cancel, since few of them ever fire.
//!
//! An entry stays in the heap when its owner's [`Alarm`] changes, and counts only while they agree.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::clock::Time;
use crate::ops::Id;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Ticket(Id),
    Claim(Id),
    Carpool,
    NextStep,
}

/// When a timer is set for, kept by its owner.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Alarm(Time);

impl Alarm {
    pub(super) const OFF: Self = Self(Time::NEVER);
}

impl Default for Alarm {
    fn default() -> Self {
        Self::OFF
    }
}

#[derive(Default)]
pub(super) struct Timers {
    entries: BinaryHeap<Reverse<(Time, Timer)>>,
    /// When the driver will next look, unless it has already been asked to look now.
    armed: Option<Time>,
    late: bool,
}

impl Timers {
    /// Moves a timer. [`Time::NEVER`] turns it off.
    pub(super) fn set(&mut self, timer: Timer, alarm: &mut Alarm, at: Time) {
        if std::mem::replace(&mut alarm.0, at) != at && at != Time::NEVER {
            self.entries.push(Reverse((at, timer)));
            self.late |= self.armed.is_some_and(|armed| at < armed);
        }
    }

    /// Returns an entry that is due. If it counts, its owner must set a later time or none.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<(Timer, Alarm)> {
        self.entries.peek().filter(|Reverse((at, _))| *at <= now)?;
        self.entries.pop().map(|Reverse((at, timer))| (timer, Alarm(at)))
    }

    /// Drops the entries that no longer count, once they are most of the heap.
    pub(super) fn prune(&mut self, owners: usize, counts: impl Fn(Timer, Alarm) -> bool) {
        const SLACK: usize = 256;
        if self.entries.len() > SLACK + 2 * owners {
            let mut entries = std::mem::take(&mut self.entries).into_vec();
            entries.retain(|Reverse((at, timer))| counts(*timer, Alarm(*at)));
            // An alarm that went back to an earlier setting has two entries.
            entries.sort_unstable();
            entries.dedup();
            self.entries = entries.into();
        }
        if self.entries.capacity() > 8 * (SLACK + owners) {
            self.entries.shrink_to_fit();
        }
    }

    pub(super) fn arm(&mut self) -> Option<Time> {
        let next = self.entries.peek().map(|Reverse((at, _))| *at);
        (self.armed, self.late) = (Some(next.unwrap_or(Time::NEVER)), false);
        next
    }

    pub(super) fn disarm_if_late(&mut self) -> bool {
        if self.late {
            self.armed = None;
        }
        std::mem::take(&mut self.late)
    }
}
