//! The calls of `calls.lua` and `latch.lua`, and their answers.

use std::time::Duration;

use bytes::{Buf, Bytes};

use super::reply::{self, Parsed};
use crate::holder::Holder;
use crate::name::Name;
use crate::ops::{Answer, Call, FullId, Kind};
use crate::token::Token;

fn call(name: &Name, verb: u8, args: &[&[u8]]) -> Call {
    Call { name: name.clone(), body: [&[&[verb][..]], args].concat().concat(), fallback: None }
}

/// A last byte asks for counts without the dead. A list too long to keep clear of them is in the end
/// shown as it is.
fn look(name: &Name, verb: u8, args: &[&[u8]]) -> Call {
    let [inexact, exact] = [0, 1].map(|last| call(name, verb, &[&args.concat(), &[last]]));
    Call { fallback: Some(inexact.into()), ..exact }
}

/// Asks about a lock, its latest holder and its first `most` tickets. With a kind, a lock on other
/// terms is an error.
pub(crate) fn inspect(name: &Name, kind: Option<Kind>, limit: u32, most: u16) -> Call {
    let kind = kind.map_or(0, |kind| kind as u8);
    look(name, 1, &[&[kind], &limit.to_be_bytes(), &most.to_be_bytes()])
}

pub(crate) fn list(cursor: &[u8]) -> Call {
    look(&Name::new(""), 2, &[cursor])
}

pub(crate) fn raise(name: &Name, token: Token) -> Call {
    call(name, 3, &[&token.0.to_be_bytes()[1..]])
}

pub(crate) fn resize(name: &Name, declared: u32, limit: u32) -> Call {
    call(name, 4, &[&declared.to_be_bytes(), &limit.to_be_bytes()])
}

pub(crate) fn detach(name: &Name, ticket: &FullId, lifetime_ms: u32) -> Call {
    call(name, 8, &[ticket, &lifetime_ms.to_be_bytes()])
}

pub(crate) fn release(name: &Name, ticket: &FullId) -> Call {
    call(name, 5, &[ticket])
}

/// Searches from the ticket `from` on. An answer with a text names where to go on.
pub(crate) fn revoke(name: &Name, token: Token, from: &FullId) -> Call {
    call(name, 6, &[&token.0.to_be_bytes(), from])
}

pub(crate) fn spend(
    name: &Name,
    ticket: &FullId,
    period_ms: u64,
    is_spent: bool,
    skips_if_unsure: bool,
) -> Call {
    let flags = [is_spent, skips_if_unsure].map(u8::from);
    call(name, 9, &[ticket, &period_ms.to_be_bytes()[2..], &flags])
}

pub(crate) fn create_latch(name: &Name, count: u32, lifetime_ms: u64) -> Call {
    call(name, 10, &[&count.to_be_bytes(), &lifetime_ms.to_be_bytes()[2..]])
}

pub(crate) fn count_down(name: &Name, participant: &[u8]) -> Call {
    call(name, 7, &[participant])
}

pub(crate) fn delete_latch(name: &Name) -> Call {
    call(name, 11, &[])
}

/// A lock that is in use.
pub(crate) struct Summary {
    pub(crate) kind: Kind,
    pub(crate) limit: u32,
    pub(crate) used: u32,
    pub(crate) holder_count: u32,
    pub(crate) waiter_count: u32,
    /// How long it is stored even without tickets.
    pub(crate) kept_for: Duration,
    /// What to observe in order to hear of the next change.
    pub(crate) latest: FullId,
    pub(crate) latch: Option<LatchState>,
    /// Those that wait have a token of zero.
    pub(crate) tickets: Vec<Holder>,
}

pub(crate) fn summary(Answer { number: now, mut text }: Answer) -> Parsed<Option<Summary>> {
    text.has_remaining().then(|| next_summary(&mut text, now)).transpose()
}

pub(crate) struct Page {
    pub(crate) locks: Vec<(Vec<u8>, Summary)>,
    pub(crate) next: Option<Vec<u8>>,
}

pub(crate) fn page(Answer { number: now, mut text }: Answer) -> Parsed<Page> {
    let word = |text: &mut Bytes| {
        let length = text.try_get_u16()?;
        reply::take(text, length.into()).map(|word| word.to_vec())
    };
    let mut page =
        Page { next: Some(word(&mut text)?).filter(|cursor| cursor != b"0"), locks: Vec::new() };
    while text.has_remaining() {
        page.locks.push((word(&mut text)?, next_summary(&mut text, now)?));
    }
    Ok(page)
}

fn next_summary(text: &mut Bytes, now: u64) -> Parsed<Summary> {
    let kind = reply::kind(text.try_get_u8()?.into())?;
    let (limit, used) = (text.try_get_u32()?, text.try_get_u32()?);
    let (holder_count, waiter_count) = (text.try_get_u32()?, text.try_get_u32()?);
    let kept_for = Duration::from_millis(text.try_get_uint(6)?);
    let (latest, listed) = (reply::full_id(text)?, text.try_get_u16()?);
    let latch = (text.try_get_u8()? > 0).then(|| latch_state(text, now)).transpose()?;
    let tickets = (0..listed).map(|_| reply::ticket(text)).collect::<Parsed<_>>()?;
    Ok(Summary { kind, limit, used, holder_count, waiter_count, kept_for, latest, latch, tickets })
}

#[derive(Clone, Copy)]
pub(crate) struct LatchState {
    pub(crate) remaining: u32,
    /// On the server's clock. It tells a latch from a later one of the same name.
    pub(crate) expires_at: u64,
    pub(crate) expires_in: Duration,
}

/// Reads the answer to a count-down: the latch, and whether the arrival counted.
pub(crate) fn arrival(Answer { number: now, mut text }: Answer) -> Parsed<(LatchState, bool)> {
    Ok((latch_state(&mut text, now)?, text.try_get_u8()? == 1))
}

fn latch_state(bytes: &mut Bytes, now: u64) -> Parsed<LatchState> {
    let (remaining, expires_at) = (bytes.try_get_u32()?, bytes.try_get_uint(6)?);
    let expires_in = Duration::from_millis(expires_at.saturating_sub(now));
    Ok(LatchState { remaining, expires_at, expires_in })
}
