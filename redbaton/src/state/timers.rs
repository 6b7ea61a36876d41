use std::collections::BTreeSet;

use crate::clock::Time;
use crate::ops::Id;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Ticket(Id),
    Claim(Id),
}

/// When a timer is set for, kept by its owner.
pub(super) struct Alarm(Time);

impl Default for Alarm {
    fn default() -> Self {
        Self(Time::NEVER)
    }
}

impl Alarm {
    fn is_set(&self) -> bool {
        self.0 != Time::NEVER
    }
}

#[derive(Default)]
pub(super) struct Timers {
    pending: BTreeSet<(Time, Timer)>,
    /// When the driver will next look, unless it has already been asked to look now.
    armed: Option<Time>,
    late: bool,
}

impl Timers {
    /// Moves a timer. [`Time::NEVER`] removes it.
    pub(super) fn set(&mut self, timer: Timer, alarm: &mut Alarm, at: Time) {
        if alarm.0 == at {
            return;
        }
        if alarm.is_set() {
            self.pending.remove(&(alarm.0, timer));
        }
        alarm.0 = at;
        if alarm.is_set() {
            self.pending.insert((at, timer));
            self.late |= self.armed.is_some_and(|armed| at < armed);
        }
    }

    /// The owner of a timer that fired must set it to a later time, or remove it.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<Timer> {
        self.pending.first().filter(|(at, _)| *at <= now)?;
        self.pending.pop_first().map(|(_, timer)| timer)
    }

    pub(super) fn arm(&mut self) -> Option<Time> {
        let next = self.pending.first().map(|(at, _)| *at);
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
