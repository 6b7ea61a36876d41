//! The caller's side: starting, polling and giving up waits, guards and calls.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::State;
use super::timers::{Alarm, Timer};
use crate::clock::Time;
use crate::error::{Error, Loss, Result};
use crate::event::Event;
use crate::ops::{Answer, Call, Id, Mode, Terms, Wait};

/// The most guards and waits that a client has at once, per bucket on a cluster. Past it, new
/// attempts fail with [`Error::Overloaded`].
pub const MAX_PENDING: usize = 2_000_000;

/// How long the server may be silent before a try or a call fails.
const ANSWER_PATIENCE: Duration = Duration::from_secs(3);
/// How long the server may be silent before a release is reported as unconfirmed.
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);
/// The time between telling a holder that its `max_hold` has passed and passing its lock on.
const NOTICE: Duration = Duration::from_millis(50);

/// How long a call waits for exact counts.
const CLEANUP_PATIENCE: Duration = Duration::from_secs(5);
/// How long a call is sent again. The server gives a missing replica a minute.
const LONGEST_DEFERRAL: Duration = Duration::from_secs(70);
/// A wait for the replicas that is longer than this is logged.
const SLOW_REPLICAS: Duration = Duration::from_secs(2);

pub(super) struct Claim {
    pub(super) stage: Stage,
    /// The ticket that it holds or rides. Riders for whom a turn has no room move to the boarding
    /// ticket in bulk, without this being updated.
    pub(super) ticket: Id,
    /// When the wait or the hold must end.
    pub(super) deadline: Time,
    /// When the wait or the hold began.
    pub(super) since: Time,
    /// How long it bears with a silent server.
    patience: Option<Duration>,
    /// Its own request has failed, so answers to others, from other nodes, are no sign of life.
    pub(super) resent: bool,
    /// What the server last said that its call is waiting for.
    deferred_for: Option<Wait>,
    pub(super) alarm: Alarm,
    waker: Option<Waker>,
}

impl Claim {
    fn watch(&mut self, waker: &Waker) {
        match &mut self.waker {
            Some(old) => old.clone_from(waker),
            none => *none = Some(waker.clone()),
        }
    }
}

pub(super) enum Stage {
    Waiting(Arc<Terms>),
    /// Its turn has come, but its future has not been polled since.
    Granted(u64),
    Held,
    /// The ticket stays on the server until the guard is dropped or the lease runs out, which
    /// gives the holder time to stop.
    Lost(Loss),
    Releasing,
    Calling,
    /// The call is to be sent again at this time.
    Deferred(Arc<Call>, Time),
    Done(Box<Result<Answer>>),
}

impl State {
    pub(crate) fn acquire(&mut self, terms: Arc<Terms>, deadline: Time) -> Result<Id> {
        self.admit()?;
        if self.load.is_full() {
            return Err(Error::Overloaded);
        }
        let patience = terms.mode.is_try().then_some(ANSWER_PATIENCE);
        let id = self.add_claim(Stage::Waiting(Arc::clone(&terms)), deadline, patience);
        self.board(id, terms);
        Ok(id)
    }

    pub(crate) fn call(&mut self, call: Call, deadline: Time) -> Result<Id> {
        self.admit()?;
        let id = self.add_claim(Stage::Calling, deadline, Some(ANSWER_PATIENCE));
        self.calls.insert(id, Arc::new(call));
        Ok(id)
    }

    /// Ends all waits and holds. The claim returned is done when no release is pending.
    pub(crate) fn close(&mut self) -> Id {
        self.closed = true;
        self.fail_waiters(&Error::Closed);
        for ticket in self.ticket_ids() {
            self.lose(ticket, Loss::Closed);
        }
        let id = self.add_claim(Stage::Releasing, Time::NEVER, Some(RELEASE_PATIENCE));
        self.closers.push(id);
        self.finish_closers();
        id
    }

    /// Polls a wait. A grant is answered with its token, and makes the claim a hold.
    pub(crate) fn poll_grant(&mut self, id: Id, waker: &Waker) -> Poll<Result<u64>> {
        let claim = self.claims.get_mut(&id).expect("a claim lives as long as its handle");
        let token = match &claim.stage {
            Stage::Granted(token) => *token,
            Stage::Done(result) => {
                let failure = (**result).clone().expect_err("only an observer's wait is answered");
                return Poll::Ready(Err(failure));
            }
            _ => {
                claim.watch(waker);
                return Poll::Pending;
            }
        };
        let ticket = self.tickets.get_mut(&claim.ticket).expect("a granted claim has a ticket");
        if ticket.has_lapsed(self.now) {
            let ticket = claim.ticket;
            self.check_lease(ticket);
            return self.poll_grant(id, waker);
        }
        self.events.push(Event::Waited(self.now - claim.since));
        (claim.stage, claim.patience, claim.resent) = (Stage::Held, None, false);
        (claim.since, claim.deadline, claim.alarm) = (self.now, Time::NEVER, Alarm::OFF);
        // A period is given back unless the replicas confirm it.
        ticket.used = !matches!(ticket.terms.mode, Mode::Periodic(_));
        Poll::Ready(Ok(token))
    }

    /// Records that a hold's work is about to begin.
    pub(crate) fn mark_used(&mut self, id: Id) -> Result<(), Loss> {
        self.validity(id)?;
        self.ticket(self.claims[&id].ticket).used = true;
        Ok(())
    }

    /// Polls a release or a call, and forgets it once it is answered.
    pub(crate) fn take_answer(&mut self, id: Id, waker: &Waker) -> Poll<Result<Answer>> {
        let Some(claim) = self.claims.get_mut(&id) else {
            // See `confirm`.
            return Poll::Ready(Ok(Answer::default()));
        };
        let Stage::Done(result) = &claim.stage else {
            claim.watch(waker);
            return Poll::Pending;
        };
        let result = (**result).clone();
        self.claims.remove(&id);
        Poll::Ready(result)
    }

    /// Has `waker` woken when the claim next changes.
    pub(crate) fn watch(&mut self, id: Id, waker: &Waker) {
        self.claim(id).watch(waker);
    }

    /// How much longer a hold is certain to be exclusive.
    pub(crate) fn validity(&mut self, id: Id) -> Result<Duration, Loss> {
        if let Claim { stage: Stage::Held, ticket, deadline, .. } = self.claims[&id] {
            let until = self.tickets[&ticket].valid_until.min(deadline);
            if self.now < until {
                return Ok(until - self.now);
            }
            self.check_lease(ticket);
            self.claim_alarm(id);
        }
        match self.claims[&id].stage {
            Stage::Lost(loss) => Err(loss),
            _ => unreachable!("only guards ask for their validity"),
        }
    }

    /// Starts a release, also of a hold that is lost, since its successor may be waiting for that.
    /// Returns the hold's last validity, and whether the claim stays until the server confirms.
    pub(crate) fn unlock(&mut self, id: Id, waker: &Waker) -> (Result<(), Loss>, bool) {
        let validity = self.validity(id).map(drop);
        let Claim { ticket, since, .. } = self.claims[&id];
        self.note(Event::Held(self.now - since));
        let sent = if validity.is_ok() {
            self.ticket(ticket).holder = None;
            self.pass_on(ticket, Some(id))
        } else {
            let stored = self.tickets.contains_key(&ticket);
            self.retire(ticket, Some(id));
            stored
        };
        let claim = self.claim(id);
        (claim.stage, claim.deadline) = (Stage::Releasing, Time::NEVER);
        if sent {
            claim.patience = Some(RELEASE_PATIENCE);
            claim.watch(waker);
            self.set_claim_alarm(id);
        } else {
            self.claims.remove(&id);
        }
        (validity, sent)
    }

    /// Lowers a hold's weight, if it was higher, and lets no other task have its ticket.
    pub(crate) fn end_turn(&mut self, id: Id, weight: u32) -> Result<Id, Loss> {
        self.validity(id)?;
        let ticket = self.claims[&id].ticket;
        self.reweigh(ticket, weight);
        Ok(ticket)
    }

    pub(crate) fn weight(&mut self, id: Id) -> Result<u32, Loss> {
        self.validity(id)?;
        Ok(self.tickets[&self.claims[&id].ticket].weight)
    }

    /// Ends a hold within `max_hold`.
    pub(crate) fn limit(&mut self, id: Id, max_hold: Duration) {
        let end = self.now + max_hold;
        if let Claim { stage: Stage::Held, deadline, .. } = self.claim(id) {
            *deadline = end.min(*deadline);
            self.set_claim_alarm(id);
        }
    }

    /// Forgets a hold without releasing it.
    pub(crate) fn forget(&mut self, id: Id) -> Result<(), Loss> {
        self.validity(id)?;
        let ticket = self.claims[&id].ticket;
        self.claims.remove(&id);
        self.remove_ticket(ticket);
        Ok(())
    }

    /// Gives up a claim, whatever its stage.
    pub(crate) fn cancel(&mut self, id: Id) {
        let Some(claim) = self.claims.remove(&id) else { return };
        if let Stage::Held | Stage::Lost(_) = claim.stage {
            self.note(Event::Held(self.now - claim.since));
        }
        self.leave(id, &claim.stage, claim.ticket);
    }

    /// Ends a wait, a release or a call, if its caller is still there.
    pub(super) fn finish(&mut self, id: Id, result: Result<Answer>) {
        let Some(claim) = self.claims.get_mut(&id) else { return };
        if !matches!(claim.stage, Stage::Done(_)) {
            (claim.deadline, claim.patience) = (Time::NEVER, None);
            let ticket = claim.ticket;
            let old = self.set_stage(id, Stage::Done(Box::new(result)));
            self.set_claim_alarm(id);
            self.leave(id, &old, ticket);
        }
    }

    /// Has a call sent again, at intervals that grow with its age.
    pub(super) fn defer(&mut self, id: Id, call: &Arc<Call>, wait: Wait) {
        let now = self.now;
        let Some(claim) = self.claims.get_mut(&id) else { return };
        if !matches!(claim.stage, Stage::Calling) {
            return;
        }
        let (age, at) = (now - claim.since, ask_again_at(claim.since, now));
        let call = call.fallback.as_ref().filter(|_| age > CLEANUP_PATIENCE).unwrap_or(call);
        (claim.stage, claim.resent) = (Stage::Deferred(Arc::clone(call), at), false);
        claim.deadline = claim.deadline.min(if age > LONGEST_DEFERRAL { now } else { Time::NEVER });
        claim.deferred_for = Some(wait);
        if wait == Wait::Replicas && (age..at - claim.since).contains(&SLOW_REPLICAS) {
            self.note(Event::AwaitingReplicas(call.name.clone()));
        }
        self.set_claim_alarm(id);
    }

    /// Ends a release by forgetting its claim, which is the cheapest way to say that all is well.
    pub(super) fn confirm(&mut self, id: Id) {
        self.wakers.extend(self.claims.remove(&id).and_then(|claim| claim.waker));
    }

    pub(super) fn fail_waiters(&mut self, error: &Error) {
        let waits = |claim: &Claim| matches!(claim.stage, Stage::Waiting(_) | Stage::Granted(_));
        let mut ids: Vec<_> =
            self.claims.iter().filter(|(_, claim)| waits(claim)).map(|(id, _)| *id).collect();
        // From the back, so that no lock is handed to a waiter that is about to fail.
        ids.sort_unstable_by(|a, b| b.cmp(a));
        for id in ids {
            self.finish(id, Err(error.clone()));
        }
    }

    pub(super) fn finish_closers(&mut self) {
        if self.releases.is_empty() && self.in_flight == 0 {
            while let Some(id) = self.closers.pop() {
                self.confirm(id);
            }
        }
    }

    pub(super) fn claim_alarm(&mut self, id: Id) {
        let (now, last_heard) = (self.now, self.last_heard);
        let claim = self.claim(id);
        let (ticket, overdue) = (claim.ticket, claim.deadline <= now);
        let silent =
            claim.patience.is_some_and(|patience| claim.resent || last_heard + patience <= now);
        let deferred_for = claim.deferred_for;
        match claim.stage {
            Stage::Held if overdue => self.lose(ticket, Loss::MaxHold),
            Stage::Lost(Loss::MaxHold) if overdue => {
                claim.deadline = Time::NEVER;
                self.retire(ticket, None);
            }
            Stage::Releasing if silent => self.finish(id, Err(Error::Unconfirmed)),
            Stage::Calling | Stage::Deferred(..)
                if overdue && deferred_for == Some(Wait::Replicas) =>
            {
                let cause = "a replica that could be promoted has not confirmed the change";
                self.finish(id, Err(Error::Unreachable(cause.to_owned())));
            }
            Stage::Waiting(_) | Stage::Calling | Stage::Deferred(..) if overdue || silent => {
                self.finish(id, Err(self.why_unanswered(silent)));
            }
            Stage::Deferred(ref call, _) => {
                let call = Arc::clone(call);
                claim.stage = Stage::Calling;
                self.calls.insert(id, call);
            }
            _ => {}
        }
        self.set_claim_alarm(id);
    }

    /// Tells a holder of its loss.
    pub(super) fn mark_lost(&mut self, id: Id, loss: Loss) {
        self.claim(id).deadline =
            if loss == Loss::MaxHold { self.now + NOTICE } else { Time::NEVER };
        self.set_stage(id, Stage::Lost(loss));
        self.set_claim_alarm(id);
    }

    pub(super) fn set_stage(&mut self, id: Id, stage: Stage) -> Stage {
        let claim = self.claims.get_mut(&id).expect("the claim exists");
        self.wakers.extend(claim.waker.take());
        std::mem::replace(&mut claim.stage, stage)
    }

    pub(super) fn set_claim_alarm(&mut self, id: Id) {
        let claim = self.claims.get_mut(&id).expect("the claim exists");
        let at = match (&claim.stage, claim.patience) {
            // A grant that came in time stands, however late its future is polled.
            (Stage::Granted(_), _) => Time::NEVER,
            (Stage::Deferred(_, at), _) => claim.deadline.min(*at),
            (_, Some(patience)) => claim.deadline.min(self.now + patience),
            (_, None) => claim.deadline,
        };
        self.timers.set(Timer::Claim(id), &mut claim.alarm, at);
    }

    pub(super) fn claim(&mut self, id: Id) -> &mut Claim {
        self.claims.get_mut(&id).expect("a claim lives as long as its handle")
    }

    pub(super) fn is_calling(&self, id: Id) -> bool {
        self.claims.get(&id).is_some_and(|claim| matches!(claim.stage, Stage::Calling))
    }

    fn why_unanswered(&self, silent: bool) -> Error {
        match (&self.outage, self.grace_left()) {
            (Some(cause), _) => Error::Unreachable(cause.clone()),
            _ if silent => Error::Unreachable("it does not answer".to_owned()),
            (None, Some(remaining)) => Error::Recovering { remaining },
            (None, None) => Error::TimedOut,
        }
    }

    fn leave(&mut self, id: Id, stage: &Stage, ticket: Id) {
        match stage {
            Stage::Waiting(terms) => {
                let stayed = self.tickets.get_mut(&ticket).is_some_and(|it| it.riders.remove(id));
                let ticket = if stayed { ticket } else { self.boarding[terms] };
                self.ticket(ticket).riders.remove(id);
                self.advance(ticket);
            }
            Stage::Granted(_) | Stage::Held => {
                self.ticket(ticket).holder = None;
                self.pass_on(ticket, None);
            }
            Stage::Lost(_) => self.retire(ticket, None),
            Stage::Calling => drop(self.calls.remove(&id)),
            Stage::Deferred(..) | Stage::Releasing | Stage::Done(_) => {}
        }
    }

    fn admit(&self) -> Result<()> {
        match self.closed {
            true => Err(Error::Closed),
            false if self.claims.len() >= MAX_PENDING => Err(Error::Overloaded),
            false => Ok(()),
        }
    }

    fn add_claim(&mut self, stage: Stage, deadline: Time, patience: Option<Duration>) -> Id {
        let id = self.ids.next();
        self.claims.insert(
            id,
            Claim {
                stage,
                ticket: 0,
                deadline,
                since: self.now,
                patience,
                resent: false,
                deferred_for: None,
                alarm: Alarm::OFF,
                waker: None,
            },
        );
        self.most_claims = self.most_claims.max(self.claims.len());
        self.prune_timers();
        if deadline != Time::NEVER || patience.is_some() {
            self.set_claim_alarm(id);
        }
        id
    }
}

/// When to repeat a request that was first made at `since`.
pub(super) fn ask_again_at(since: Time, now: Time) -> Time {
    now + ((now - since) / 8).clamp(Duration::from_millis(1), Duration::from_millis(100))
}
