use std::fmt;
use std::time::Duration;

use bytes::{Buf, Bytes};

use crate::error::Result;
use crate::token::Token;
use crate::wire::reply::{Corrupt, take};

/// What a name holds in another library's format. Its texts are other people's: escape them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The format, as far as the keys show it.
    pub format: Format,
    /// Redisson's owner ids, up to 1,000, or a plain lock's value.
    pub holders: Vec<String>,
    /// When the key expires, if ever.
    pub lease_left: Option<Duration>,
    /// The free permits of a semaphore, or the count of a latch.
    pub count: Option<i64>,
    /// The first 1,000 in a fair lock's queue.
    pub waiters: Vec<String>,
    /// The highest token that a fenced lock has set aside.
    pub token: Option<Token>,
}

/// A format that [`Status`] can tell apart from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An `RLock`, or an `RFairLock` that nobody waits for.
    Lock,
    /// An `RFairLock`.
    FairLock,
    /// An `RFencedLock`.
    FencedLock,
    /// An `RReadWriteLock`.
    RwLock,
    /// An `RPermitExpirableSemaphore` with permits out.
    ExpirableSemaphore,
    /// A bare number: a semaphore or a latch.
    Counter,
    /// A `SET NX` lock.
    Plain,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lock => "Redisson lock",
            Self::FairLock => "Redisson fair lock",
            Self::FencedLock => "Redisson fenced lock",
            Self::RwLock => "Redisson read-write lock",
            Self::ExpirableSemaphore => "Redisson expirable semaphore",
            Self::Counter => "Redisson semaphore or latch",
            Self::Plain => "plain lock",
        })
    }
}

pub(super) fn decode(mut text: Bytes) -> Result<Option<Status>> {
    let mut words = Vec::new();
    while text.has_remaining() {
        let length = text.try_get_u32().map_err(Corrupt::from)?;
        words.push(String::from_utf8_lossy(&take(&mut text, length as usize)?).into_owned());
    }
    let [format, lease_left, count, token, holders, owners @ ..] = &words[..] else {
        return Ok(None);
    };
    let (holders, waiters) = owners.split_at(holders.parse().unwrap_or(0).min(owners.len()));
    Ok(Some(Status {
        format: match &format[..] {
            "fair" => Format::FairLock,
            "fenced" => Format::FencedLock,
            "rwlock" => Format::RwLock,
            "expirable" => Format::ExpirableSemaphore,
            "counter" => Format::Counter,
            "plain" => Format::Plain,
            _ => Format::Lock,
        },
        holders: holders.to_vec(),
        lease_left: lease_left.parse().ok().map(Duration::from_millis),
        count: count.parse().ok(),
        waiters: waiters.to_vec(),
        token: token.parse().ok().map(Token),
    }))
}
