//! Replies and pushes. A push is a header and notices. A reply says which batch it answers, and has
//! outcomes before its notices.
//!
//! Only what the script states counts: anything missing, surplus or unknown makes a reply corrupt.

use std::time::Duration;

use bytes::{Buf, Bytes, TryGetError};

use super::operations::flag;
use crate::error::{Error, invalid};
use crate::holder::Holder;
use crate::ops::{Answer, Batch, EXCLUSIVE, FullId, Id, Kind, Outcome, Report, Wait, native_id};
use crate::token::Token;

#[derive(Debug)]
pub(crate) struct Corrupt;

pub(crate) type Parsed<T> = Result<T, Corrupt>;

impl From<TryGetError> for Corrupt {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

impl From<Corrupt> for Error {
    fn from(Corrupt: Corrupt) -> Self {
        invalid!("the server's reply is not in redbaton's format")
    }
}

pub(crate) struct Reply {
    pub(crate) report: Report,
    /// In milliseconds.
    pub(crate) server_time: u64,
    /// The time, in microseconds, that tokens follow.
    pub(crate) token_time: u64,
    pub(crate) first_token: u64,
    /// This batch was the first to notice that the server may have forgotten grants.
    pub(crate) began_grace: bool,
    /// A call waits for the replicas, which acknowledge only once a second unless they are prompted.
    pub(crate) awaits_replicas: bool,
}

type Entries = Vec<(Id, Outcome)>;

/// The tokens that the first grant of each name in a batch gets.
#[derive(Clone, Copy)]
struct Block {
    first: u64,
    size: u8,
}

/// Reads the reply to `batch`, which was sent with `number`.
pub(crate) fn decode(mut bytes: Bytes, batch: &Batch, number: u64) -> Parsed<Reply> {
    ensure(bytes.try_get_uint(6)? == number)?;
    // The commonest outcomes are counted instead of named, which spares the script a string each.
    let (mut grants, mut renewals) = (bytes.try_get_u16()?, bytes.try_get_u16()?);
    let token_time = bytes.try_get_uint(7)?;
    let (mut reply, block, named) = message(bytes)?;
    let mut named = named.into_iter().peekable();
    let mut next = |id: Id, counted: &mut u16, token: Option<u64>| {
        if let Some((_, outcome)) = named.next_if(|(about, _)| *about == id) {
            return Ok(outcome);
        }
        *counted = counted.checked_sub(1).ok_or(Corrupt)?;
        block.held(token.ok_or(Corrupt)?)
    };

    let mut outcomes = Vec::with_capacity(batch.len());
    for renewal in &batch.renewals {
        outcomes.push(next(renewal.id, &mut renewals, renewal.token)?);
    }
    for acquire in &batch.acquires {
        outcomes.push(next(acquire.id, &mut grants, Some(block.first))?);
    }
    for (id, call) in &batch.calls {
        outcomes.push(next(native_id(*id, call.name.checksum()), &mut 0, None)?);
    }
    ensure(grants == 0 && renewals == 0 && named.next().is_none())?;
    (reply.report.outcomes, reply.token_time) = (outcomes, token_time);
    Ok(reply)
}

pub(crate) fn decode_push(bytes: Bytes) -> Parsed<Report> {
    Ok(message(bytes)?.0.report)
}

/// Returns a reply without outcomes, and the outcomes that were named.
fn message(mut bytes: Bytes) -> Parsed<(Reply, Block, Entries)> {
    let (epoch, server_time) = (bytes.try_get_uint(7)?, bytes.try_get_uint(6)?);
    let block = Block { first: bytes.try_get_uint(7)?, size: bytes.try_get_u8()? };
    let grace_left = Duration::from_millis(bytes.try_get_u32()?.into());
    let flags = bytes.try_get_u8()?;
    let [unfinished, began_grace, awaits_replicas] = [1, 2, 4].map(|flag| flags & flag != 0);
    let length = bytes.try_get_u32()?;
    let named = entries(take(&mut bytes, length as usize)?, block)?;
    let notices = entries(bytes, block)?;
    let report = Report { epoch, grace_left, unfinished, notices, ..Report::default() };
    let first_token = block.first;
    let reply =
        Reply { report, server_time, token_time: 0, first_token, began_grace, awaits_replicas };
    Ok((reply, block, named))
}

fn entries(mut bytes: Bytes, block: Block) -> Parsed<Entries> {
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
fn outcome(code: u8, number: u64, mut text: Bytes, block: Block) -> Parsed<Outcome> {
    let time = Duration::from_millis(number);
    Ok(match code {
        1 => block.held(number)?,
        2 => Outcome::Waiting(time),
        3 => Outcome::Gone,
        4 => Outcome::Revoked,
        5 => {
            let holder = text.has_remaining().then(|| ticket(&mut text)).transpose()?;
            Outcome::Refused(Error::Busy { holder: holder.map(Box::new) })
        }
        6 => Outcome::Refused(Error::Recovering { remaining: time }),
        7 => Outcome::Refused(Error::AlreadyRan { next_in: time }),
        8 => Outcome::Refused(invalid!("the name is in use as {}", kind(number)?.described())),
        9 => Outcome::Refused(invalid!("the name is in use with a limit or count of {number}")),
        10 => Outcome::Refused(invalid!("the semaphore has been resized to only {number} permits")),
        11 | 13 => Outcome::Answer(Answer { number, text }),
        12 => Outcome::Look(time),
        14 => Outcome::Again(Wait::Cleanup),
        15 => Outcome::Again(Wait::Replicas),
        16 => Outcome::Refused(Error::MayHaveRun { next_in: time }),
        _ => return Err(Corrupt),
    })
}

impl Block {
    fn held(self, token: u64) -> Parsed<Outcome> {
        let tokens = if token == self.first { self.size } else { 1 };
        ensure(token > 0 && tokens > 0).map(|()| Outcome::Held { token, tokens })
    }
}

fn ensure(condition: bool) -> Parsed<()> {
    condition.then_some(()).ok_or(Corrupt)
}

pub(super) fn kind(number: u64) -> Parsed<Kind> {
    let kinds = [Kind::Lock, Kind::Semaphore, Kind::Election, Kind::Latch];
    kinds.into_iter().find(|kind| *kind as u64 == number).ok_or(Corrupt)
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

pub(crate) fn take(bytes: &mut Bytes, length: usize) -> Parsed<Bytes> {
    ensure(length <= bytes.len()).map(|()| bytes.split_to(length))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use bytes::BufMut;

    use super::*;
    use crate::format::Format;
    use crate::name::Name;
    use crate::ops::{Acquire, Mode, Terms};

    const ID: Id = 5;

    /// Decodes the reply to batch 1, which has one acquire.
    fn outcome(number: u64, quiet_grants: u16, named: &[(Id, u8, u64)]) -> Parsed<Outcome> {
        let terms = Terms {
            name: Name::new("x"),
            format: Format::Native,
            kind: Kind::Lock,
            mode: Mode::Try,
            limit: EXCLUSIVE,
            weight: EXCLUSIVE,
            lease: Duration::from_secs(10),
            label: None,
        };
        let acquires = vec![Acquire { id: ID, terms: Arc::new(terms) }];
        let mut bytes = Vec::new();
        bytes.put_uint(number, 6);
        bytes.put_u16(quiet_grants);
        bytes.put_bytes(0, 2 + 7 + 7 + 6);
        bytes.put_uint(100, 7);
        bytes.put_u8(64);
        bytes.put_bytes(0, 4 + 1);
        bytes.put_u32(29 * named.len() as u32);
        for &(id, code, number) in named {
            bytes.put_bytes(0, 9);
            bytes.put_u64(id);
            bytes.put_u8(code);
            bytes.put_uint(number, 7);
            bytes.put_u32(0);
        }
        let reply = decode(bytes.into(), &Batch { acquires, ..Batch::default() }, 1)?;
        Ok(reply.report.outcomes[0].clone())
    }

    #[test]
    fn a_grant_is_counted_or_named() {
        assert!(matches!(outcome(1, 1, &[]), Ok(Outcome::Held { token: 100, tokens: 64 })));
        assert!(matches!(outcome(1, 0, &[(ID, 1, 7)]), Ok(Outcome::Held { token: 7, tokens: 1 })));
    }

    #[test]
    fn anything_else_is_corrupt() {
        assert!(outcome(1, 0, &[]).is_err(), "omitted");
        assert!(outcome(1, 0, &[(ID, 99, 7)]).is_err(), "an unknown code");
        assert!(outcome(1, 0, &[(ID, 1, 0)]).is_err(), "no token");
        assert!(outcome(1, 1, &[(ID + 1, 5, 0)]).is_err(), "about another ticket");
        assert!(outcome(1, 1, &[(ID, 5, 0)]).is_err(), "both granted and refused");
        assert!(outcome(2, 1, &[]).is_err(), "for another batch");
    }
}
