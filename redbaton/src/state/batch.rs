//! The driver's side: filling batches, and taking in what becomes of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::State;
use super::ticket::{Asked, Ticket};
use super::timers::Timer;
use crate::clock::Time;
use crate::error::{Error, Loss};
use crate::event::Event;
use crate::ops::{Acquire, Batch, Id, Outcome, Renewal, Report};

/// Long enough for an idle bucket to find that its connection is dead, and to open another.
const TOUCH_PATIENCE: Duration = Duration::from_secs(5);

/// The server's pause between steps of long work, in which it serves everyone else.
const STEP_PAUSE: Duration = Duration::from_millis(5);

impl State {
    pub(crate) fn unsent(&self) -> usize {
        self.renewals.len() + self.waiter_renewals.len() + self.awaited()
    }

    /// The unsent operations that a caller or a successor is waiting for.
    fn awaited(&self) -> usize {
        self.releases.len() + self.acquires.len() + self.calls.len()
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.touch || self.unsent() > self.carpool.waiting
    }

    /// Asks for a batch to be sent even if there is nothing to put in it.
    pub(crate) fn touch(&mut self) {
        self.touch = !self.closed && !self.abandoned;
        self.touch_until = self.now + TOUCH_PATIENCE;
    }

    /// Takes what is pending, most urgent first. Pass it to `complete` or `retry` in the end.
    pub(crate) fn next_batch(&mut self) -> Option<Batch> {
        if !self.has_unsent() {
            return None;
        }
        self.carpool.depart();
        let mut batch = Batch { sent: self.now, ..Batch::default() };
        batch.releases.reserve(self.releases.len().min(Batch::LARGEST));
        batch.acquires.reserve(self.acquires.len().min(Batch::LARGEST));
        // Renewals and the rest each get half of a batch if they can fill it, so neither starves.
        let most_renewals = Batch::LARGEST - self.awaited().min(Batch::LARGEST / 2);
        while batch.len() < most_renewals
            && let Some(id) = self.renewals.pop_front().or_else(|| self.waiter_renewals.pop_front())
        {
            if self.is_renewable(id) {
                let ticket = self.ticket(id);
                ticket.ask_at = Time::NEVER;
                let (terms, token) =
                    (Arc::clone(&ticket.terms), ticket.grant.map(|grant| grant.token));
                batch.renewals.push(Renewal { id, terms, weight: ticket.weight, token });
            }
        }
        while batch.len() < Batch::LARGEST {
            if let Some(release) = self.releases.pop_front() {
                batch.releases.push(release);
            } else if let Some(call) = self.calls.pop_first() {
                batch.calls.push(call);
            } else if let Some(id) = self.acquires.pop_front() {
                let Some(ticket) = self.tickets.get_mut(&id) else { continue };
                (ticket.sent, ticket.ask_at) = (true, Time::NEVER);
                batch.acquires.push(Acquire { id, terms: Arc::clone(&ticket.terms) });
            } else {
                break;
            }
        }
        let worth_sending = std::mem::take(&mut self.touch) || batch.len() > 0;
        self.in_flight += batch.len();
        worth_sending.then_some(batch)
    }

    pub(crate) fn measure(&mut self, round_trip: Duration) {
        self.load.measure(round_trip);
    }

    pub(crate) fn complete(&mut self, batch: Batch, mut report: Report) {
        self.in_flight -= batch.len();
        self.events_due = true;
        if !batch.renewals.is_empty() {
            self.note(Event::Renewed(batch.renewals.len()));
        }
        let new_epoch = self.heard(&report);
        let mut outcomes = std::mem::take(&mut report.outcomes).into_iter();
        for (ask, outcome) in batch.asks().zip(&mut outcomes) {
            self.answered(ask.id, outcome, Asked { at: batch.sent, after_grant: ask.granted });
        }
        for claim in batch.releases.iter().filter_map(|release| release.claim) {
            self.confirm(claim);
        }
        for ((id, call), outcome) in batch.calls.iter().zip(outcomes) {
            let result = match outcome {
                Outcome::Again(wait) => {
                    self.defer(*id, call, wait);
                    continue;
                }
                Outcome::Answer(answer) => Ok(answer),
                Outcome::Refused(error) | Outcome::Failed(error) => Err(error),
                Outcome::Revoked => Err(Error::Lost(Loss::Broken)),
                _ => Err(Error::Lost(Loss::Gone)),
            };
            self.finish(*id, result);
        }
        self.pushed(report);
        if new_epoch {
            self.ask_about_everything();
        }
        self.finish_closers();
        self.shrink();
    }

    /// Queues again a batch that may or may not have run.
    ///
    /// An acquire is never sent twice. A renewal finds out whether it ran, and if it did not, a
    /// new ticket takes its place. So an id stands for at most one grant.
    pub(crate) fn retry(&mut self, batch: Batch) {
        self.in_flight -= batch.len();
        let tries = batch.asks().filter(|ask| ask.terms.mode.is_try());
        let claims = (tries.filter_map(|ask| self.tickets.get(&ask.id)?.riders.iter().next()))
            .chain(batch.releases.iter().filter_map(|release| release.claim))
            .chain(batch.calls.iter().map(|(id, _)| *id));
        for id in claims {
            if let Some(claim) = self.claims.get_mut(&id) {
                claim.resent = claim.deadline == Time::NEVER;
            }
        }
        self.renewals.extend(batch.asks().map(|ask| ask.id));
        self.releases.extend(batch.releases);
        let awaited = batch.calls.into_iter().filter(|(id, _)| self.is_calling(*id));
        self.calls.extend(awaited.collect::<Vec<_>>());
    }

    pub(crate) fn pushed(&mut self, report: Report) {
        self.plan_next_step(&report);
        for (id, outcome) in report.notices {
            self.notified(id, outcome, report.epoch);
        }
    }

    /// Has a ticket ask again at once, and returns whether it is still waiting.
    pub(crate) fn look(&mut self, id: Id) -> bool {
        let waits = self.is_renewable(id) && self.tickets[&id].grant.is_none();
        if waits {
            self.ticket(id).ask_at = self.now;
            self.schedule(id);
        }
        waits
    }

    pub(crate) fn newest_id(&self) -> Id {
        self.ids.last()
    }

    pub(crate) fn connected(&mut self, greeting: &Report) {
        self.touch = false;
        // A greeting does not count as progress: it may be all that this server ever answers.
        let last_heard = self.last_heard;
        self.heard(greeting);
        self.last_heard = last_heard;
        self.load.reconnected();
        self.plan_next_step(greeting);
        // Pushes may have been missed, and waiters passed over.
        self.ask_about_everything();
    }

    /// Waiters sit out an outage, but not a refusal. Holders hold until their leases end.
    pub(crate) fn disconnected(&mut self, error: &Error) {
        self.outage = Some(match error {
            Error::Unreachable(cause) => cause.clone(),
            refusal => {
                self.fail_waiters(refusal);
                while let Some((id, _)) = self.calls.pop_first() {
                    self.finish(id, Err(refusal.clone()));
                }
                refusal.to_string()
            }
        });
        self.touch = self.now < self.touch_until && !self.closed && !self.abandoned;
        let now = self.now;
        let (due, moot): (VecDeque<_>, _) =
            self.releases.drain(..).partition(|release| now < release.moot_at);
        self.releases = due;
        for claim in moot.iter().filter_map(|release| release.claim) {
            self.finish(claim, Err(Error::Unconfirmed));
        }
        for queue in [&mut self.renewals, &mut self.waiter_renewals, &mut self.acquires] {
            queue.retain(|id| self.tickets.get(id).is_some_and(Ticket::is_renewable));
        }
        self.carpool.depart();
    }

    fn plan_next_step(&mut self, report: &Report) {
        if report.unfinished {
            self.timers.set(Timer::NextStep, &mut self.next_step, self.now + STEP_PAUSE);
        }
    }

    /// Returns whether the epoch changed.
    fn heard(&mut self, report: &Report) -> bool {
        self.last_heard = self.now;
        if self.outage.take().is_some() {
            self.note(Event::Reconnected);
        }
        if report.epoch != self.epoch && !report.grace_left.is_zero() {
            self.note(Event::GraceMet);
        }
        (self.grace_until, self.polls) = (self.now + report.grace_left, report.polls);
        std::mem::replace(&mut self.epoch, report.epoch) != report.epoch
    }

    fn ask_about_everything(&mut self) {
        for id in self.ticket_ids() {
            self.ticket(id).ask_at = self.now;
            self.schedule(id);
        }
    }
}
