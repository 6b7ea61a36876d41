//! Orders of events that no server can be made to produce on demand.

use std::task::Poll;

use super::*;
use crate::error::Loss;
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Answer, Batch, EXCLUSIVE, Kind, Mode, Outcome, Report};

const LEASE: Duration = Duration::from_secs(10);
const GRANT: Outcome = Outcome::Held { token: 7, tokens: 1 };

fn terms(mode: Mode, weight: u32) -> Arc<Terms> {
    let (name, format, kind) = (Name::new("x"), Format::Native, Kind::Lock);
    Arc::new(Terms {
        name,
        format,
        kind,
        mode,
        limit: EXCLUSIVE,
        weight,
        lease: LEASE,
        label: None,
    })
}

/// Returns a claim, its ticket, and the batch in flight that queues it.
fn ask(state: &mut State) -> (Id, Id, Batch) {
    let claim = state.acquire(terms(Mode::Turn, EXCLUSIVE), Time::NEVER).unwrap();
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

/// Returns a state with a reader in the server's queue, that reader's ticket, and one more unsent.
fn reader_behind_a_waiting_reader() -> (State, Id) {
    let mut state = State::default();
    state.acquire(terms(Mode::Alone, 1), Time::NEVER).unwrap();
    let batch = state.next_batch().unwrap();
    let ahead = batch.acquires[0].id;
    state.complete(batch, answer(Outcome::Waiting(LEASE)));
    state.acquire(terms(Mode::Alone, 1), Time::NEVER).unwrap();
    assert!(state.next_batch().is_none());
    (state, ahead)
}

#[test]
fn an_acquire_in_no_hurry_goes_within_a_millisecond() {
    let (mut state, _) = reader_behind_a_waiting_reader();
    assert_eq!(state.tick(), Some(Duration::from_millis(1)));
    state.set_time(Time::START + Duration::from_millis(1));
    state.tick();
    assert_eq!(state.next_batch().unwrap().acquires.len(), 1);
}

#[test]
fn an_acquire_in_no_hurry_goes_when_the_ticket_ahead_is_granted() {
    let (mut state, ahead) = reader_behind_a_waiting_reader();
    state.pushed(Report { notices: vec![(ahead, GRANT)], ..Report::default() });
    assert_eq!(state.next_batch().unwrap().acquires.len(), 1);
}

#[test]
fn an_acquire_in_no_hurry_is_not_overtaken_by_its_own_client() {
    let (mut state, _) = reader_behind_a_waiting_reader();
    let (_, _, batch) = ask(&mut state);
    let weights: Vec<_> = batch.acquires.iter().map(|acquire| acquire.terms.weight).collect();
    assert_eq!(weights, [1, EXCLUSIVE]);
}

#[test]
fn an_answer_meant_for_a_call_is_no_grant() {
    let mut state = State::default();
    let (claim, _, batch) = ask(&mut state);
    state.complete(batch, answer(Outcome::Answer(Answer { number: 7, ..Answer::default() })));
    assert!(state.poll_grant(claim, Waker::noop()).is_pending());
}
