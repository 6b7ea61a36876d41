//! The calls of `calls.lua` and `latch.lua`, and their answers.

use std::time::Duration;

use bytes::{Buf, Bytes};

use super::reply::{self, Description, Parsed};
use crate::name::Name;
use crate::ops::{Answer, Call, FullId, Kind};

fn call(name: &Name, verb: u8, args: &[&[u8]]) -> Call {
    Call { name: name.clone(), body: [&[&[verb][..]], args].concat().concat() }
}

/// Asks about a lock of the given kind and limit, and its latest holder.
pub(crate) fn inspect(name: &Name, kind: Kind, limit: u32) -> Call {
    call(name, 1, &[&[kind as u8], &limit.to_be_bytes(), &[0, 0]])
}

pub(crate) fn resize(name: &Name, declared: u32, limit: u32) -> Call {
    call(name, 2, &[&declared.to_be_bytes(), &limit.to_be_bytes()])
}

pub(crate) fn detach(name: &Name, ticket: &FullId, lifetime_ms: u32) -> Call {
    call(name, 3, &[ticket, &lifetime_ms.to_be_bytes()])
}

pub(crate) fn release(name: &Name, ticket: &FullId) -> Call {
    call(name, 4, &[ticket])
}

pub(crate) fn create_latch(name: &Name, count: u32, lifetime_ms: u64) -> Call {
    call(name, 5, &[&count.to_be_bytes(), &lifetime_ms.to_be_bytes()[2..]])
}

pub(crate) fn count_down(name: &Name, participant: &[u8]) -> Call {
    call(name, 6, &[participant])
}

pub(crate) fn delete_latch(name: &Name) -> Call {
    call(name, 7, &[])
}

/// A lock that is in use.
pub(crate) struct Summary {
    pub(crate) limit: u32,
    pub(crate) used: u32,
    /// What to observe in order to hear of the next change.
    pub(crate) latest: FullId,
    pub(crate) latch: Option<LatchState>,
    pub(crate) tickets: Vec<Description>,
}

pub(crate) fn summary(Answer { number: now, mut text }: Answer) -> Parsed<Option<Summary>> {
    if text.is_empty() {
        return Ok(None);
    }
    let (_kind, limit, used) = (text.try_get_u8()?, text.try_get_u32()?, text.try_get_u32()?);
    let (_kept, latest) = (text.try_get_uint(6)?, reply::full_id(&mut text)?);
    let latch = (text.try_get_u16()? > 0).then(|| latch_state(&mut text, now)).transpose()?;
    let mut tickets = Vec::new();
    while text.len() > 1 {
        tickets.push(reply::description(&mut text)?);
    }
    Ok(Some(Summary { limit, used, latest, latch, tickets }))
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
