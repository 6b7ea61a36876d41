//! Tickets: their riders, their turns, and what the server says of them.

use std::sync::Arc;
use std::time::Duration;

use super::claim::{Stage, ask_again_at};
use super::riders::Riders;
use super::timers::{Alarm, Timer};
use super::{Boarding, State, lease};
use crate::clock::Time;
use crate::error::{Error, Loss, Result};
use crate::event::Event;
use crate::format::Format;
use crate::ops::{Answer, Id, Mode, Outcome, Release, Terms};

/// No task of a turn is served later than this after the first.
const LONGEST_TURN: Duration = Duration::from_millis(50);
/// How long a turn of several tasks still takes riders. Passing the lock to another client would
/// take about as long, so nobody can tell who of the two came first.
const LATE_BOARDING: Duration = Duration::from_micros(500);
/// How often a try that waits out a grace checks that the server is still there.
const GRACE_RETRY: Duration = Duration::from_secs(1);
/// How long a try waits for the server to tell the living from the dead.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(10);
const MOST_LATE_RENEWALS: u8 = 3;

pub(super) struct Ticket {
    pub(super) terms: Arc<Terms>,
    pub(super) weight: u32,
    pub(super) riders: Riders,
    pub(super) holder: Option<Id>,
    pub(super) grant: Option<Grant>,
    served: u8,
    /// Renewals of its grant that came back too late to make a guard of.
    late_renewals: u8,
    turn_ends: Time,
    /// Set while it is in `State::boarding`.
    boards_until: Option<Time>,
    pub(super) valid_until: Time,
    /// The epoch of the server that confirmed `valid_until`.
    confirmed_in: u64,
    /// When to ask the server again.
    pub(super) ask_at: Time,
    pub(super) alarm: Alarm,
    /// The server may have it.
    pub(super) sent: bool,
    /// An acquire or a renewal is queued or in flight.
    pub(super) asking: bool,
    pub(super) used: bool,
    lost: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) token: u64,
    tokens: u8,
    epoch: u64,
}

/// The circumstances of an answer.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub(super) at: Time,
    pub(super) after_grant: bool,
}

impl Ticket {
    pub(super) fn has_lapsed(&self, now: Time) -> bool {
        self.holder.is_some() && self.valid_until <= now
    }

    pub(super) fn is_renewable(&self) -> bool {
        !self.lost
    }

    fn tokens(&self) -> u8 {
        self.grant.map_or(0, |grant| grant.tokens)
    }

    fn takes_riders(&self, now: Time) -> bool {
        let has_room = usize::from(self.served) + self.riders.len() < self.tokens().into();
        self.boards_until.is_some_and(|until| until == Time::NEVER || now < until && has_room)
    }

    fn stop_boarding(&mut self, boarding: &mut Boarding) {
        if self.boards_until.take().is_some() {
            boarding.remove(&self.terms);
        }
    }

    fn unboard(&mut self, boarding: &mut Boarding) -> Riders {
        self.stop_boarding(boarding);
        std::mem::take(&mut self.riders)
    }

    fn can_serve(&self, now: Time) -> bool {
        self.served < self.tokens()
            && now < self.turn_ends
            && lease::is_fresh(self.valid_until, now, self.terms.lease)
    }
}

impl State {
    /// Puts a waiting claim on a ticket.
    pub(super) fn board(&mut self, claim: Id, terms: Arc<Terms>) {
        let id = self.ticket_for(terms);
        self.claim(claim).ticket = id;
        self.ticket(id).riders.insert(claim);
        self.schedule(id);
    }

    /// Gives a ticket that has no holder to its next rider, or back to the server. Returns whether
    /// a release was queued, whose confirmation then finishes `claim`.
    pub(super) fn pass_on(&mut self, id: Id, claim: Option<Id>) -> bool {
        let now = self.now;
        let ticket = self.ticket(id);
        if ticket.riders.is_empty() || ticket.served > 0 && !ticket.can_serve(now) {
            self.retire(id, claim);
            return true;
        }
        if ticket.can_serve(now) {
            self.serve(id);
        }
        self.schedule(id);
        false
    }

    /// Does whatever a change to a ticket calls for.
    pub(super) fn advance(&mut self, id: Id) {
        if self.tickets[&id].holder.is_some() {
            self.schedule(id);
        } else {
            self.pass_on(id, None);
        }
    }

    /// Takes in the answer to an acquire or a renewal.
    pub(super) fn answered(&mut self, id: Id, outcome: Outcome, asked: Asked) {
        self.check_lease(id);
        let (now, epoch) = (self.now, self.epoch);
        let Some(ticket) = self.tickets.get_mut(&id).filter(|ticket| !ticket.lost) else { return };
        ticket.asking = false;
        // An old primary that still answers hears no renewal, and may pass the lock on at its expiry.
        let exposed =
            ticket.confirmed_in != epoch && ticket.valid_until + self.shelter < self.grace_until;
        match (outcome, ticket.grant) {
            (Outcome::Held { token, .. }, Some(grant)) if token != grant.token || exposed => {
                return self.lose(id, Loss::Gone);
            }
            (Outcome::Held { token, tokens }, grant) => {
                ticket.grant = grant.or(Some(Grant { token, tokens, epoch }));
            }
            // A push may overtake an older answer, but nothing else unsays a grant.
            (Outcome::Waiting(_), Some(grant)) if asked.after_grant || grant.epoch != epoch => {
                return self.lose(id, Loss::Gone);
            }
            (Outcome::Waiting(remaining), _) if ticket.terms.mode.is_try() => {
                // Only a grace makes a try wait. The ticket is stored, so another takes its place.
                self.refuse(id, Error::Recovering { remaining });
                return self.lose(id, Loss::Gone);
            }
            (Outcome::Waiting(look), Some(_)) => ticket.ask_at = ticket.ask_at.min(now + look),
            (Outcome::Waiting(look), None) => {
                self.carpool.queued(id, &ticket.terms);
                let renew_at = lease::renew_at(asked.at, ticket.terms.lease);
                if now + look < renew_at {
                    self.plan_look(id, now + look);
                }
            }
            (Outcome::Again(_), None) => {
                ticket.sent = false;
                return self.ask_again(id);
            }
            (Outcome::Refused(error), _) => {
                ticket.sent = false;
                return self.refuse(id, error);
            }
            (outcome, _) => return self.notified(id, outcome, epoch),
        }
        let ticket = self.ticket(id);
        ticket.confirmed_in = epoch;
        ticket.valid_until = lease::valid_until(asked.at, ticket.terms.lease);
        ticket.ask_at = ticket.ask_at.min(lease::renew_at(asked.at, ticket.terms.lease));
        if asked.after_grant && ticket.served == 0 && !ticket.can_serve(now) {
            ticket.late_renewals += 1;
        }
        if ticket.late_renewals == MOST_LATE_RENEWALS {
            // Going on would keep the lock from everyone, for nobody.
            let cause = "its round trips take about half of the lease or more".to_owned();
            return self.finish_riders(id, &Err(Error::Unreachable(cause)));
        }
        self.advance(id);
    }

    /// Takes in news that confirms no lease.
    pub(super) fn notified(&mut self, id: Id, outcome: Outcome, epoch: u64) {
        let Some(ticket) = self.tickets.get_mut(&id).filter(|ticket| !ticket.lost) else { return };
        match outcome {
            Outcome::Held { token, tokens } if epoch == self.epoch => {
                ticket.grant.get_or_insert(Grant { token, tokens, epoch });
            }
            // A grant by a server other than the one that last answered has to be confirmed.
            Outcome::Held { .. } => ticket.ask_at = self.now,
            Outcome::Look(look) | Outcome::Waiting(look) => {
                ticket.ask_at = ticket.ask_at.min(self.now + look);
            }
            Outcome::Gone => return self.lose(id, Loss::Gone),
            Outcome::Revoked => return self.lose(id, Loss::Broken),
            Outcome::Refused(error) | Outcome::Failed(error) => {
                return self.finish_riders(id, &Err(error));
            }
            Outcome::Answer(answer) if matches!(ticket.terms.mode, Mode::Observe(_)) => {
                ticket.sent = false;
                return self.finish_riders(id, &Ok(answer));
            }
            // Neither is ever said of such a ticket, so nothing is known of it any more.
            Outcome::Answer(_) | Outcome::Again(_) => return self.lose(id, Loss::Gone),
        }
        self.advance(id);
    }

    pub(super) fn ticket_alarm(&mut self, id: Id) {
        self.check_lease(id);
        if self.tickets.contains_key(&id) {
            self.schedule(id);
        }
    }

    /// Ends a hold whose lease has run out. Nothing may extend a lease without asking here first.
    pub(super) fn check_lease(&mut self, id: Id) {
        if self.tickets.get(&id).is_some_and(|ticket| ticket.has_lapsed(self.now)) {
            self.lose(id, Loss::Expired);
        }
    }

    /// Stops renewing a ticket. Its holder is told, and everyone else queues again.
    pub(super) fn lose(&mut self, id: Id, loss: Loss) {
        let Some(ticket) = self.tickets.get_mut(&id).filter(|ticket| !ticket.lost) else { return };
        ticket.lost = true;
        if let Some(holder) = ticket.holder.take() {
            if let Stage::Held = self.claims[&holder].stage {
                self.note(Event::Lost(self.tickets[&id].terms.name.clone(), loss));
                self.mark_lost(holder, loss);
                self.move_riders(id);
                return self.schedule(id);
            }
            self.ticket(id).riders.insert(holder);
            self.claim(holder).stage = Stage::Waiting(Arc::clone(&self.tickets[&id].terms));
            self.set_claim_alarm(holder);
        }
        self.retire(id, None);
    }

    pub(super) fn reweigh(&mut self, id: Id, weight: u32) {
        let now = self.now;
        let ticket = self.ticket(id);
        ticket.turn_ends = Time::START;
        if weight < ticket.weight {
            (ticket.weight, ticket.ask_at) = (weight, now);
        }
        self.move_riders(id);
        self.schedule(id);
    }

    /// Releases or cancels a ticket, if it still exists. Its riders queue again.
    pub(super) fn retire(&mut self, id: Id, claim: Option<Id>) {
        if let Some(Ticket { terms, used, sent: true, .. }) = self.remove_ticket(id) {
            let moot_at = self.now + terms.format.outlives(terms.lease);
            self.releases.push_back(Release { id, terms, used, claim, moot_at });
        }
    }

    pub(super) fn remove_ticket(&mut self, id: Id) -> Option<Ticket> {
        let mut ticket = self.tickets.remove(&id)?;
        self.load.remove(ticket.terms.lease);
        self.left_queue(id, &ticket.terms);
        let riders = ticket.unboard(&mut self.boarding);
        self.reboard(riders, &ticket.terms);
        Some(ticket)
    }

    /// Queues a request if one is due, and sets the ticket's timer.
    pub(super) fn schedule(&mut self, id: Id) {
        let ticket = self.tickets.get_mut(&id).expect("the ticket exists");
        if ticket.used && !ticket.terms.format.is_renewed() {
            ticket.ask_at = Time::NEVER;
        }
        if !ticket.lost && !ticket.asking && ticket.ask_at <= self.now {
            ticket.asking = true;
            if ticket.grant.is_some() {
                self.renewals.push_back(id);
            } else if ticket.sent {
                self.waiter_renewals.push_back(id);
            } else {
                self.acquires.push_back(id);
                if ticket.weight < ticket.terms.limit && !ticket.terms.mode.is_try() {
                    self.carpool.offer(&ticket.terms.name, self.now, &mut self.timers);
                }
            }
        }
        let ask_at = if ticket.lost || ticket.asking { Time::NEVER } else { ticket.ask_at };
        let lapse_at = if ticket.holder.is_some() { ticket.valid_until } else { Time::NEVER };
        self.timers.set(Timer::Ticket(id), &mut ticket.alarm, ask_at.min(lapse_at));
    }

    pub(super) fn ticket(&mut self, id: Id) -> &mut Ticket {
        self.tickets.get_mut(&id).expect("the ticket exists")
    }

    /// Sorted, so that a simulation replays exactly.
    pub(super) fn ticket_ids(&self) -> Vec<Id> {
        let mut ids: Vec<_> = self.tickets.keys().copied().collect();
        ids.sort_unstable();
        ids
    }

    pub(super) fn is_renewable(&self, id: Id) -> bool {
        self.tickets.get(&id).is_some_and(Ticket::is_renewable)
    }

    fn serve(&mut self, id: Id) {
        if self.tickets[&id].served == 0 {
            self.begin_turn(id);
        }
        let ticket = self.ticket(id);
        let (Some(claim), Some(grant)) = (ticket.riders.pop_first(), ticket.grant) else {
            unreachable!("only a granted ticket with riders serves")
        };
        let token = grant.token + u64::from(ticket.served);
        (ticket.holder, ticket.served) = (Some(claim), ticket.served + 1);
        self.claim(claim).ticket = id;
        self.set_stage(claim, Stage::Granted(token));
    }

    /// Sees that somebody looks at a waiter's lock at `at`, before its own renewal.
    fn plan_look(&mut self, id: Id, at: Time) {
        let ticket = self.tickets.get_mut(&id).expect("the ticket exists");
        if self.polls || ticket.terms.format != Format::Native {
            return ticket.ask_at = ticket.ask_at.min(at);
        }
        // A grant that was withheld during a grace is given only to a ticket that asks.
        if self.now < self.grace_until {
            ticket.ask_at = ticket.ask_at.min(self.grace_until);
        }
        let (lookout, at) = self.lookouts.assign(&ticket.terms.name, id, at, self.now);
        self.ask_by(lookout, at);
    }

    fn ask_by(&mut self, id: Id, at: Time) {
        let ticket = self.ticket(id);
        ticket.ask_at = ticket.ask_at.min(at);
        self.schedule(id);
    }

    fn left_queue(&mut self, id: Id, terms: &Terms) {
        self.carpool.left_queue(id);
        if let Some(lookout) = self.lookouts.remove(&terms.name, id) {
            self.ask_by(lookout, self.now);
        }
    }

    /// Repeats an acquire that the server could not judge yet.
    fn ask_again(&mut self, id: Id) {
        let first = self.tickets[&id].riders.iter().next();
        let since = first.map_or(self.now, |rider| self.claims[&rider].since);
        if self.now - since > CLEANUP_PATIENCE && self.tickets[&id].terms.mode.is_try() {
            return self.finish_riders(id, &Err(Error::Busy { holder: None }));
        }
        self.ask_by(id, ask_again_at(since, self.now));
    }

    fn begin_turn(&mut self, id: Id) {
        self.left_queue(id, &Arc::clone(&self.tickets[&id].terms));
        let ticket = self.tickets.get_mut(&id).expect("the ticket exists");
        ticket.turn_ends = self.now + LONGEST_TURN;
        if ticket.riders.len() == 1 {
            return ticket.stop_boarding(&mut self.boarding);
        }
        ticket.boards_until = Some(self.now + LATE_BOARDING);
        if let Some(left) = ticket.riders.split_off(ticket.tokens().into()) {
            let terms = Arc::clone(&ticket.terms);
            let next = self.ticket_for(terms);
            self.ticket(next).riders = left;
            self.schedule(next);
        }
        for rider in self.tickets[&id].riders.iter() {
            self.claims.get_mut(&rider).expect("riders are claims").ticket = id;
        }
    }

    /// Fails a ticket's riders, except a try that has time to wait a grace out.
    fn refuse(&mut self, id: Id, error: Error) {
        let patient = |rider: Id| self.claims[&rider].deadline != Time::NEVER;
        match error {
            Error::Recovering { remaining } if self.tickets[&id].riders.iter().all(patient) => {
                self.ticket(id).ask_at = self.now + remaining.min(GRACE_RETRY);
                self.schedule(id);
            }
            error => self.finish_riders(id, &Err(error)),
        }
    }

    fn finish_riders(&mut self, id: Id, result: &Result<Answer>) {
        for rider in self.tickets[&id].riders.iter().collect::<Vec<_>>() {
            self.finish(rider, result.clone());
        }
    }

    fn ticket_for(&mut self, terms: Arc<Terms>) -> Id {
        let id = self.ids.for_ticket(&terms);
        let shared = terms.mode == Mode::Turn;
        if shared {
            let boarding = self.boarding.entry(Arc::clone(&terms)).or_insert(id);
            match self.tickets.get_mut(boarding).filter(|_| *boarding != id) {
                Some(ticket) if ticket.takes_riders(self.now) => return *boarding,
                Some(ticket) => (ticket.boards_until, *boarding) = (None, id),
                None => {}
            }
        }
        self.load.add(terms.lease);
        let ticket = Ticket {
            weight: terms.weight,
            terms,
            riders: Riders::default(),
            holder: None,
            grant: None,
            served: 0,
            late_renewals: 0,
            turn_ends: Time::NEVER,
            boards_until: shared.then_some(Time::NEVER),
            valid_until: Time::START,
            confirmed_in: 0,
            ask_at: Time::START,
            alarm: Alarm::OFF,
            sent: false,
            asking: false,
            used: false,
            lost: false,
        };
        self.tickets.insert(id, ticket);
        id
    }

    /// Sends a ticket's riders to the back of the server's queue, ahead of later local arrivals.
    fn move_riders(&mut self, from: Id) {
        let ticket = self.tickets.get_mut(&from).expect("the ticket exists");
        let (riders, terms) = (ticket.unboard(&mut self.boarding), Arc::clone(&ticket.terms));
        self.reboard(riders, &terms);
    }

    fn reboard(&mut self, mut riders: Riders, terms: &Arc<Terms>) {
        while let Some(rider) = riders.pop_first() {
            self.board(rider, Arc::clone(terms));
        }
    }
}
