//! Replies and pushes, which have the same form: a header, outcomes, then notices.

use std::time::Duration;

use bytes::{Buf, Bytes, TryGetError};

use super::operations::flag;
use crate::error::{Error, invalid};
use crate::holder::Holder;
use crate::ops::{Answer, Batch, EXCLUSIVE, FullId, Id, Kind, Outcome, Report, native_id};
use crate::token::Token;

pub(crate) type Parsed<T> = Result<T, TryGetError>;

impl From<TryGetError> for Error {
    fn from(_: TryGetError) -> Self {
        invalid!("the server's reply is not in redbaton's format")
    }
}

pub(crate) struct Reply {
    pub(crate) report: Report,
    /// In milliseconds.
    pub(crate) server_time: u64,
    /// The sweep is finding much to remove.
    pub(crate) sweeping: bool,
    /// This batch was the first to notice that the server may have forgotten grants.
    pub(crate) began_grace: bool,
}

/// Reads the reply to `batch`. A push is the reply to an empty one.
pub(crate) fn decode(mut bytes: Bytes, batch: &Batch) -> Parsed<Reply> {
    let (epoch, server_time) = (bytes.try_get_uint(7)?, bytes.try_get_uint(6)?);
    let block = (bytes.try_get_uint(7)?, bytes.try_get_u8()?);
    let grace_left = Duration::from_millis(bytes.try_get_u32()?.into());
    let flags = bytes.try_get_u8()?;
    let length = bytes.try_get_u32()?;
    let mut told = entries(take(&mut bytes, length as usize)?, block)?.into_iter().peekable();

    // The script does not mention an acquire that found the lock free, or a hold that goes on.
    let unless_told = (batch.renewals.iter().map(|renewal| (renewal.id, renewal.token)))
        .chain(batch.acquires.iter().map(|acquire| (acquire.id, Some(block.0))))
        .chain(batch.calls.iter().map(|(id, call)| (native_id(*id, call.name.checksum()), None)));
    let outcomes = unless_told.map(|(id, token)| match told.next_if(|(about, _)| *about == id) {
        Some((_, outcome)) => outcome,
        None => token.map_or(Outcome::Gone, |token| held(token, block)),
    });
    let (outcomes, notices) = (outcomes.collect(), entries(bytes, block)?);
    let report = Report { epoch, grace_left, outcomes, notices };
    Ok(Reply { report, server_time, sweeping: flags & 1 != 0, began_grace: flags & 2 != 0 })
}

fn entries(mut bytes: Bytes, block: (u64, u8)) -> Parsed<Vec<(Id, Outcome)>> {
    let mut entries = Vec::new();
    while bytes.has_remaining() {
        let (_client, id) = (take(&mut bytes, 9)?, bytes.try_get_u64()?);
        let (code, number) = (bytes.try_get_u8()?, bytes.try_get_uint(7)?);
        let length = bytes.try_get_u32()?;
        entries.push((id, outcome(code, number, take(&mut bytes, length as usize)?, block)?));
    }
    Ok(entries)
}

/// The codes are those of `mail.lua`.
fn outcome(code: u8, number: u64, mut text: Bytes, block: (u64, u8)) -> Parsed<Outcome> {
    let time = Duration::from_millis(number);
    Ok(match code {
        1 => held(number, block),
        2 => Outcome::Waiting(time),
        3 => Outcome::Gone,
        4 => Outcome::Revoked,
        5 => {
            let holder = text.has_remaining().then(|| ticket(&mut text)).transpose()?;
            Outcome::Refused(Error::Busy { holder: holder.map(Box::new) })
        }
        6 => Outcome::Refused(Error::Recovering { remaining: time }),
        7 => Outcome::Refused(Error::AlreadyRan { next_in: time }),
        8 => Outcome::Refused(invalid!("the name is in use as {}", kind(number).described())),
        9 => Outcome::Refused(invalid!("the name is in use with a limit or count of {number}")),
        10 => Outcome::Refused(invalid!("the semaphore has been resized to only {number} permits")),
        12 => Outcome::Look(time),
        _ => Outcome::Answer(Answer { number, text }),
    })
}

fn held(token: u64, (first_of_block, size): (u64, u8)) -> Outcome {
    Outcome::Held { token, tokens: if token == first_of_block { size } else { 1 } }
}

pub(super) fn kind(number: u64) -> Kind {
    match number {
        2 => Kind::Semaphore,
        3 => Kind::Election,
        4 => Kind::Latch,
        _ => Kind::Lock,
    }
}

/// Reads the script's description of a ticket.
pub(super) fn ticket(bytes: &mut Bytes) -> Parsed<Holder> {
    let flags = bytes.try_get_u8()?;
    let (detached, broken) = (flags & flag::DETACHED != 0, flags & flag::REVOKED != 0);
    let permits = Some(bytes.try_get_u32()?).filter(|&weight| weight != EXCLUSIVE);
    let token = Token(bytes.try_get_uint(7)?);
    let age = Duration::from_micros(bytes.try_get_uint(7)?);
    let lease_left = Duration::from_millis(bytes.try_get_u32()?.into());
    let length = bytes.try_get_u16()?;
    let mut rest = take(bytes, length.into())?;
    let (pid, host_length) = (rest.try_get_u32()?, rest.try_get_u8()?);
    let host = String::from_utf8_lossy(&take(&mut rest, host_length.into())?).into_owned();
    let label = String::from_utf8_lossy(&rest).into_owned();
    Ok(Holder { host, pid, label, permits, token, age, lease_left, detached, broken })
}

pub(super) fn full_id(bytes: &mut Bytes) -> Parsed<FullId> {
    let mut id = FullId::default();
    bytes.try_copy_to_slice(&mut id)?;
    Ok(id)
}

pub(crate) fn take(bytes: &mut Bytes, requested: usize) -> Parsed<Bytes> {
    match bytes.len() {
        available if available < requested => Err(TryGetError { requested, available }),
        _ => Ok(bytes.split_to(requested)),
    }
}
