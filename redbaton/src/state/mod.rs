//! All that a client knows about one bucket. There is no I/O here, and time is an argument.
//!
//! A *claim* is one caller's wait, guard or call. A *ticket* is a place in the server's queue, and
//! serves one claim or, in a turn, several one after another.

mod batch;
mod carpool;
mod claim;
mod ids;
mod lease;
mod load;
mod lookouts;
mod riders;
#[cfg(test)]
mod tests;
mod ticket;
mod timers;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use hashbrown::HashMap;

use self::carpool::Carpool;
use self::claim::Claim;
pub use self::claim::MAX_PENDING;
use self::ids::Ids;
use self::load::Load;
use self::lookouts::Lookouts;
use self::ticket::Ticket;
use self::timers::{Alarm, Timer, Timers};
use crate::clock::Time;
use crate::event::Event;
use crate::ops::{Call, Id, Release, Terms};

/// The last is apart, so that waking one task costs no allocation.
pub(crate) type Wakers = (Vec<Waker>, Option<Waker>);

/// The tickets that still take riders, which they do until about when their turn begins.
type Boarding = HashMap<Arc<Terms>, Id>;

#[derive(Default)]
pub(crate) struct State {
    now: Time,
    ids: Ids,
    claims: HashMap<Id, Claim>,
    /// Since the tables last shrank. Their own `capacity` leaves out what deletions used up.
    most_claims: usize,
    tickets: HashMap<Id, Ticket>,
    boarding: Boarding,
    timers: Timers,

    lookouts: Lookouts,
    load: Load,

    /// Those of granted tickets, which are lost if they are late. This and the next two may name
    /// tickets that are gone.
    renewals: VecDeque<Id>,
    waiter_renewals: VecDeque<Id>,
    acquires: VecDeque<Id>,
    releases: VecDeque<Release>,
    carpool: Carpool,
    calls: BTreeMap<Id, Arc<Call>>,
    /// Send a batch even if it is empty.
    touch: bool,
    /// Until when a touch that fails is tried again.
    touch_until: Time,
    /// When to touch, for the next step of the server's unfinished work.
    next_step: Alarm,
    /// Operations that were sent and not yet answered.
    in_flight: usize,

    epoch: u64,
    grace_until: Time,
    /// The last part of a grace, in which no client believes the old primary any more.
    shelter: Duration,
    polls: bool,
    last_heard: Time,
    /// Why there is no connection.
    outage: Option<String>,

    /// The claims of callers of `close`.
    closers: Vec<Id>,
    closed: bool,
    /// No new claim can come.
    abandoned: bool,

    /// To be woken once the state's mutex is released.
    wakers: Vec<Waker>,
    /// To be reported outside it. Timings alone wait for a batch or a tick.
    events: Vec<Event>,
    events_due: bool,
}

impl State {
    pub(crate) fn set_shelter(&mut self, shelter: Duration) {
        self.shelter = shelter;
    }

    pub(crate) fn note(&mut self, event: Event) {
        self.events_due |= !matches!(event, Event::Waited(_) | Event::Held(_));
        self.events.push(event);
    }

    /// The events that are due, for the caller to take out.
    pub(crate) fn due_events(&mut self) -> Option<&mut Vec<Event>> {
        (std::mem::take(&mut self.events_due) && !self.events.is_empty())
            .then_some(&mut self.events)
    }

    /// Call before anything else, with a time read while holding the state's mutex. That order is
    /// what keeps a guard that was once seen expired from being renewed.
    pub(crate) fn set_time(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    pub(crate) fn take_wakers(&mut self) -> Wakers {
        let last = self.wakers.pop();
        (if self.wakers.is_empty() { Vec::new() } else { std::mem::take(&mut self.wakers) }, last)
    }

    /// Fires the timers that are due, and returns the time until the next.
    pub(crate) fn tick(&mut self) -> Option<Duration> {
        while let Some((timer, alarm)) = self.timers.pop_due(self.now) {
            match timer {
                _ if !counts(
                    &self.claims,
                    &self.tickets,
                    &self.carpool,
                    self.next_step,
                    timer,
                    alarm,
                ) => {}
                Timer::NextStep => {
                    self.next_step = Alarm::OFF;
                    self.touch();
                }
                Timer::Carpool => self.carpool.depart(),
                Timer::Claim(id) => self.claim_alarm(id),
                Timer::Ticket(id) => self.ticket_alarm(id),
            }
        }
        self.shrink();
        self.events_due = true;
        self.timers.arm().map(|next| next - self.now)
    }

    /// Whether `tick` is needed sooner than it last said.
    pub(crate) fn needs_tick(&mut self) -> bool {
        self.timers.disarm_if_late() || self.is_finished()
    }

    pub(crate) fn grace_left(&self) -> Option<Duration> {
        (self.now < self.grace_until).then(|| self.grace_until - self.now)
    }

    /// Whether a connection would have nothing to do.
    pub(crate) fn is_idle(&self) -> bool {
        self.tickets.is_empty() && self.in_flight == 0 && !self.has_unsent()
    }

    pub(crate) fn abandon(&mut self) {
        self.abandoned = true;
    }

    pub(crate) fn is_finished(&self) -> bool {
        (self.abandoned || self.closed) && self.claims.is_empty() && self.is_idle()
    }

    fn prune_timers(&mut self) {
        let Self { claims, tickets, timers, carpool, next_step, .. } = self;
        timers.prune(claims.len() + tickets.len(), |timer, alarm| {
            counts(claims, tickets, carpool, *next_step, timer, alarm)
        });
    }

    /// Gives back the memory of a burst.
    fn shrink(&mut self) {
        const KEPT: usize = 1024;
        self.prune_timers();
        if self.most_claims > KEPT.max(self.claims.len() * 8) {
            self.most_claims = self.claims.len();
            self.claims.shrink_to_fit();
            self.tickets.shrink_to_fit();
            self.boarding.shrink_to_fit();
            self.lookouts.shrink();
            self.renewals.shrink_to_fit();
            self.waiter_renewals.shrink_to_fit();
            self.acquires.shrink_to_fit();
        }
        if self.releases.capacity() > KEPT.max(self.releases.len() * 8) {
            self.releases.shrink_to_fit();
        }
    }
}

fn counts(
    claims: &HashMap<Id, Claim>,
    tickets: &HashMap<Id, Ticket>,
    carpool: &Carpool,
    next_step: Alarm,
    timer: Timer,
    alarm: Alarm,
) -> bool {
    match timer {
        Timer::Carpool => carpool.alarm == alarm,
        Timer::NextStep => next_step == alarm,
        Timer::Claim(id) => claims.get(&id).is_some_and(|claim| claim.alarm == alarm),
        Timer::Ticket(id) => tickets.get(&id).is_some_and(|ticket| ticket.alarm == alarm),
    }
}
