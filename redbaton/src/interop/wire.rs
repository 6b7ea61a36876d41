//! Batches as calls of the script in `lua/foreign`, and its replies as outcomes.

use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use redis::{Cmd, Value};

use super::names;
use crate::error::{Error, invalid};
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Answer, Batch, Call, Id, Mode, Outcome, Terms};
use crate::wire::reply::Corrupt;

pub(crate) const SCRIPT: &str = concat!(
    include_str!("../../lua/foreign/common.lua"),
    include_str!("../../lua/foreign/locks.lua"),
    include_str!("../../lua/foreign/rwlock.lua"),
    include_str!("../../lua/foreign/counters.lua"),
    include_str!("../../lua/foreign/status.lua"),
    include_str!("../../lua/foreign/batch.lua"),
);

static DIGEST: LazyLock<String> =
    LazyLock::new(|| redis::Script::new(SCRIPT).get_hash().to_owned());

const LONGEST_TURN: u8 = 64;

pub(super) type Replies = Vec<(u8, Value)>;

pub(crate) fn call(name: &Name, verb: &str, format: Option<&Format>, amount: u64) -> Call {
    let body = format!("{verb} {} {amount}", format.map_or("any", format_word));
    Call { name: name.clone(), body: body.into(), fallback: None }
}

pub(super) fn encode(batch: &Batch, own_key: &str, client: u64, number: u64, sharded: bool) -> Cmd {
    let mut command = Cmd::with_capacity(8 + 7 * batch.len(), 160 + 80 * batch.len());
    command.arg("EVALSHA").arg(&*DIGEST).arg(1 + batch.len()).arg(own_key);
    for name in batch.names() {
        command.arg(name.as_bytes());
    }
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    command.arg(number).arg(now).arg(sharded);

    let mut push = |verb: &str, id: Id, terms: &Terms, weight: u32| {
        let owner = names::owner(client, id);
        command
            .arg(verb)
            .arg(format_word(&terms.format))
            .arg(&owner)
            .arg(terms.lease.as_millis() as u64);
        match &terms.format {
            Format::Plain(options) => {
                command.arg(options.value.as_deref().unwrap_or(owner.as_bytes()))
            }
            Format::FencedLock => command.arg(tokens(terms)),
            _ => command.arg(weight),
        };
        command.arg(if terms.mode.is_try() { "try" } else { "" });
    };
    for renewal in &batch.renewals {
        let verb = if renewal.token.is_some() { "keep" } else { "take" };
        push(verb, renewal.id, &renewal.terms, renewal.weight);
    }
    for release in &batch.releases {
        push("give", release.id, &release.terms, release.terms.weight);
    }
    for acquire in &batch.acquires {
        push("take", acquire.id, &acquire.terms, acquire.terms.weight);
    }
    for (id, call) in &batch.calls {
        let words: Vec<_> = call.body.split(|&byte| byte == b' ').collect();
        command.arg(&words[..2]).arg(names::owner(client, *id)).arg(0).arg(words[2]).arg("");
    }
    command
}

/// Returns an outcome for each renewal, acquire and call.
pub(super) fn decode(batch: &Batch, replies: Replies) -> Result<Vec<Outcome>, Corrupt> {
    if replies.len() != batch.len() {
        return Err(Corrupt);
    }
    let mut replies = replies.into_iter();
    let mut outcomes = Vec::with_capacity(batch.len());
    for (renewal, reply) in batch.renewals.iter().zip(&mut replies) {
        outcomes.push(match (renewal.token, outcome(reply, Some(&renewal.terms))) {
            (Some(token), Outcome::Held { tokens, .. }) => Outcome::Held { token, tokens },
            (Some(_), _) => Outcome::Gone,
            (None, outcome) => outcome,
        });
    }
    let mut replies = replies.skip(batch.releases.len());
    let acquires = batch.acquires.iter().zip(&mut replies);
    outcomes.extend(acquires.map(|(acquire, reply)| outcome(reply, Some(&acquire.terms))));
    outcomes.extend(replies.map(|reply| outcome(reply, None)));
    Ok(outcomes)
}

/// The codes are those of `common.lua`.
fn outcome((code, value): (u8, Value), terms: Option<&Terms>) -> Outcome {
    let (number, text) = match value {
        Value::Int(number) => (number, Vec::new()),
        Value::BulkString(text) => (0, text),
        _ => (0, Vec::new()),
    };
    match (code, terms) {
        (1, Some(terms)) => Outcome::Held { token: number as u64, tokens: tokens(terms) },
        (2, Some(terms)) if terms.mode.is_try() => Outcome::Refused(Error::Busy { holder: None }),
        (2, Some(terms)) => Outcome::Waiting(
            u64::try_from(number).map_or(terms.lease, |left| Duration::from_millis(left + 1)),
        ),
        (4, _) => {
            Outcome::Failed(invalid!("the name is in use in another format: {}", found(&text)))
        }
        (5, _) => Outcome::Failed(Error::Denied(String::from_utf8_lossy(&text).into_owned())),
        (6, _) => Outcome::Answer(Answer { number: number as u64, text: text.into() }),
        _ => Outcome::Gone,
    }
}

fn found(kind: &[u8]) -> String {
    match kind {
        b"rwlock" => "it holds a Redisson read-write lock".to_owned(),
        b"hash" => "it holds a hash, as Redisson's locks do".to_owned(),
        b"string" => "it holds a string, as plain locks, semaphores and latches do".to_owned(),
        other => format!("it holds a {}", other.escape_ascii()),
    }
}

fn tokens(terms: &Terms) -> u8 {
    if terms.mode == Mode::Turn { LONGEST_TURN } else { 1 }
}

fn format_word(format: &Format) -> &'static str {
    match format {
        Format::Native => unreachable!("native locks have their own driver"),
        Format::RLock => "lock",
        Format::FairLock => "fair",
        Format::FencedLock => "fenced",
        Format::RwLock => "rwlock",
        Format::Semaphore => "semaphore",
        Format::ExpirableSemaphore => "expirable",
        Format::Latch => "latch",
        Format::Plain(_) => "plain",
    }
}
