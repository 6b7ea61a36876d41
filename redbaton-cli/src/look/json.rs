//! What `--json` prints. Scripts depend on these shapes.

use std::borrow::Cow;
use std::time::Duration;

use redbaton::foreign::{self, Format};
use redbaton::{Client, Status, Token, Usage};
use serde::Serialize;

use super::describe::kind_name;

#[derive(Default, Serialize)]
struct Name<'a> {
    name: Cow<'a, str>,
    /// The exact bytes, if they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    name_bytes: Option<&'a [u8]>,
}

#[derive(Default, Serialize)]
pub(super) struct Lock<'a> {
    #[serde(flatten)]
    name: Name<'a>,
    kind: Option<&'static str>,
    #[serde(flatten)]
    terms: Option<Terms>,
    holder_count: u32,
    waiter_count: u32,
    holders: Vec<Holder<'a>>,
    waiters: Vec<Waiter<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Terms {
    OncePer { period_left_ms: u128 },
    Semaphore { limit: u32, used: u32 },
    Latch { count: u32, remaining: u32, expires_in_ms: u128 },
}

#[derive(Serialize)]
struct Waiter<'a> {
    host: &'a str,
    pid: u32,
    label: &'a str,
    permits: Option<u32>,
    age_ms: u128,
}

#[derive(Serialize)]
struct Holder<'a> {
    host: &'a str,
    pid: u32,
    label: &'a str,
    permits: Option<u32>,
    age_ms: u128,
    token: u64,
    lease_left_ms: u128,
    detached: bool,
    broken: bool,
}

/// A lock, with what a script needs in order to judge an absence of holders.
#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    lock: Lock<'a>,
    namespace_exists: bool,
    grace_left_ms: Option<u128>,
}

#[derive(Serialize)]
pub(super) struct Foreign<'a> {
    #[serde(flatten)]
    name: Name<'a>,
    format: Option<&'static str>,
    holders: &'a [String],
    waiters: &'a [String],
    lease_left_ms: Option<u128>,
    count: Option<i64>,
    token: Option<u64>,
}

impl<'a> From<&'a [u8]> for Name<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        let name_bytes = str::from_utf8(bytes).is_err().then_some(bytes);
        Self { name: String::from_utf8_lossy(bytes), name_bytes }
    }
}

impl<'a> From<&'a Status> for Lock<'a> {
    fn from(status: &'a Status) -> Self {
        let holders = status.holders.iter().map(|holder| Holder {
            host: &holder.host,
            pid: holder.pid,
            label: &holder.label,
            permits: holder.permits,
            age_ms: holder.age.as_millis(),
            token: holder.token.get(),
            lease_left_ms: holder.lease_left.as_millis(),
            detached: holder.detached,
            broken: holder.broken,
        });
        let waiters = status.waiters.iter().map(|waiter| Waiter {
            host: &waiter.host,
            pid: waiter.pid,
            label: &waiter.label,
            permits: waiter.permits,
            age_ms: waiter.age.as_millis(),
        });
        let terms = match status.usage {
            Usage::Lock { period_left: Some(left), .. } => {
                Some(Terms::OncePer { period_left_ms: left.as_millis() })
            }
            Usage::Semaphore { limit, used } => Some(Terms::Semaphore { limit, used }),
            Usage::Latch { count, remaining, expires_in } => {
                Some(Terms::Latch { count, remaining, expires_in_ms: expires_in.as_millis() })
            }
            _ => None,
        };
        Self {
            name: status.name[..].into(),
            kind: Some(kind_name(status.usage)),
            terms,
            holder_count: status.holder_count,
            waiter_count: status.waiter_count,
            holders: holders.collect(),
            waiters: waiters.collect(),
        }
    }
}

impl<'a> Report<'a> {
    pub(super) fn new(name: &'a [u8], status: Option<&'a Status>, client: Option<&Client>) -> Self {
        Self {
            lock: status.map_or_else(|| Lock { name: name.into(), ..Lock::default() }, Lock::from),
            namespace_exists: client.is_some(),
            grace_left_ms: client.and_then(Client::grace).as_ref().map(Duration::as_millis),
        }
    }
}

impl<'a> Foreign<'a> {
    pub(super) fn new(name: &'a [u8], status: Option<&'a foreign::Status>) -> Self {
        Self {
            name: name.into(),
            format: status.map(|status| match status.format {
                Format::Lock => "redisson",
                Format::FairLock => "redisson-fair",
                Format::FencedLock => "redisson-fenced",
                Format::RwLock => "redisson-rw",
                Format::ExpirableSemaphore => "redisson-expirable",
                Format::Counter => "redisson-counter",
                Format::Plain => "plain",
                _ => "other",
            }),
            holders: status.map_or(&[], |status| &status.holders),
            waiters: status.map_or(&[], |status| &status.waiters),
            lease_left_ms: status.and_then(|status| Some(status.lease_left?.as_millis())),
            count: status.and_then(|status| status.count),
            token: status.and_then(|status| status.token).map(Token::get),
        }
    }
}
