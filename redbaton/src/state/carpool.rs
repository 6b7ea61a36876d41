//! Acquires that need no batch of their own.
//!
//! A reader or a permit that will stand behind one of its client's waiting tickets loses nothing by
//! joining the queue a moment later. So it goes with the next batch, which is often a release.
//! Tickets that join together are later granted together, which keeps batches large.

use std::time::Duration;

use super::timers::{Alarm, Timer, Timers};
use crate::clock::Time;
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Id, Mode, Terms};

const LONGEST_DELAY: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Carpool {
    /// The ticket that was last told to wait, for as long as it does.
    ahead: Option<(Id, Name)>,
    /// How many of the unsent acquires are in no hurry.
    pub(super) waiting: usize,
    pub(super) alarm: Alarm,
}

impl Carpool {
    pub(super) fn queued(&mut self, id: Id, terms: &Terms) {
        if terms.format == Format::Native && terms.mode == Mode::Alone {
            self.ahead = Some((id, terms.name.clone()));
        }
    }

    pub(super) fn left_queue(&mut self, id: Id) {
        if self.ahead.take_if(|(ahead, _)| *ahead == id).is_some() {
            self.depart();
        }
    }

    /// Call for an acquire that has just been queued.
    pub(super) fn offer(&mut self, name: &Name, now: Time, timers: &mut Timers) {
        if self.ahead.as_ref().is_some_and(|(_, ahead)| ahead == name) {
            if self.waiting == 0 {
                timers.set(Timer::Carpool, &mut self.alarm, now + LONGEST_DELAY);
            }
            self.waiting += 1;
        }
    }

    pub(super) fn depart(&mut self) {
        (self.waiting, self.alarm) = (0, Alarm::OFF);
    }
}
