//! Orders of events that no server can be made to produce on demand.

use std::task::Poll;

use super::*;
use crate::error::Loss;
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Batch, EXCLUSIVE, Kind, Mode, Outcome, Report};

const LEASE: Duration = Duration::from_secs(10);
const GRANT: Outcome = Outcome::Held { token: 7, tokens: 1 };

/// Returns a claim, its ticket, and the batch in flight that queues it.
fn ask(state: &mut State) -> (Id, Id, Batch) {
    let terms = Terms {
        name: Name::new("x"),
        format: Format::Native,
        kind: Kind::Lock,
        mode: Mode::Turn,
        limit: EXCLUSIVE,
        weight: EXCLUSIVE,
        lease: LEASE,
        label: None,
    };
    let claim = state.acquire(Arc::new(terms), Time::NEVER).unwrap();
    let batch = state.next_batch().unwrap();
    (claim, batch.acquires[0].id, batch)
}

fn answer(outcome: Outcome) -> Report {
    Report { outcomes: vec![outcome], ..Report::default() }
}

#[test]
fn a_grant_that_overtakes_the_reply_that_queued_its_ticket_needs_no_further_trip() {
    let mut state = State::default();
    let (claim, ticket, batch) = ask(&mut state);
    state.pushed(Report { notices: vec![(ticket, GRANT)], ..Report::default() });
    state.complete(batch, answer(Outcome::Waiting(LEASE)));
    assert_eq!(state.poll_grant(claim, Waker::noop()), Poll::Ready(Ok(7)));
    assert!(state.next_batch().is_none());
}

#[test]
fn a_grant_pushed_in_another_epoch_is_only_a_hint() {
    let mut state = State::default();
    let (claim, ticket, batch) = ask(&mut state);
    state.complete(batch, answer(Outcome::Waiting(LEASE)));
    state.pushed(Report { epoch: 1, notices: vec![(ticket, GRANT)], ..Report::default() });
    assert!(state.poll_grant(claim, Waker::noop()).is_pending());
    assert_eq!(state.next_batch().unwrap().renewals[0].token, None);
}

#[test]
fn a_renewal_confirmed_after_the_lease_revives_nothing_though_no_timer_has_fired() {
    let mut state = State::default();
    let (claim, _, batch) = ask(&mut state);
    state.complete(batch, answer(GRANT));
    assert!(state.poll_grant(claim, Waker::noop()).is_ready());
    state.set_time(Time::START + LEASE / 2);
    state.tick();
    let renewal = state.next_batch().unwrap();
    state.set_time(Time::START + LEASE);
    state.complete(renewal, answer(GRANT));
    assert_eq!(state.validity(claim), Err(Loss::Expired));
}
