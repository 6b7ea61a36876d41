//! Seeing who holds what, and breaking a lock.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hashbrown::HashSet;
use wildcard::Wildcard;

use crate::claim::Claim;
use crate::client::Client;
use crate::clock::Time;
use crate::config::Config;
use crate::engine::{Engine, Start};
use crate::error::{Error, Result, invalid};
use crate::first_use::has_a_bucket;
use crate::holder::Holder;
use crate::lane::Lane;
use crate::ops::{EXCLUSIVE, FullId, Kind};
use crate::token::Token;
use crate::wire::call::{self, Summary};

/// How many tickets [`Client::status`] lists.
const MOST_LISTED: u16 = 1000;

/// A name that is in use, as the server saw it a moment ago.
///
/// Names, hosts and labels are other people's text: escape them before printing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The name.
    pub name: Vec<u8>,
    /// What it is in use as.
    pub usage: Usage,
    /// How many hold it.
    pub holder_count: u32,
    /// How many tickets wait for it or observe it. Tasks that share a turn have one.
    pub waiter_count: u32,
    /// The holders that were listed, oldest first.
    pub holders: Vec<Holder>,
    /// The waiters that were listed, in the order in which they will be served.
    pub waiters: Vec<Waiter>,
}

/// What a name is in use as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// A mutex or a rw-lock.
    Lock {
        /// Readers hold it.
        shared: bool,
        /// What is left of a [period](crate::Mutex::once_per) that has been spent.
        period_left: Option<Duration>,
    },
    /// A semaphore.
    Semaphore {
        /// The limit in force.
        limit: u32,
        /// The permits that are out.
        used: u32,
    },
    /// An election.
    Election,
    /// A latch. It has expired if some remain and no time does.
    Latch {
        /// The count that it was created with.
        count: u32,
        /// How many are still to arrive.
        remaining: u32,
        /// The time until its expiry.
        expires_in: Duration,
    },
}

/// A place in a lock's queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// The name of the waiter's host.
    pub host: String,
    /// The waiter's process id.
    pub pid: u32,
    /// The waiter's label, or nothing.
    pub label: String,
    /// The permits that it asks for, 1 for a reader, or `None` for the whole lock.
    pub permits: Option<u32>,
    /// How long it has waited.
    pub age: Duration,
}

impl Client {
    /// Like [`connect`](Self::connect), and as cancel-safe, but returns `None` if the namespace does
    /// not exist. It suits tools that only look, since creating one fixes its settings and begins a
    /// grace.
    pub async fn connect_existing(url: impl AsRef<str>) -> Result<Option<Self>> {
        let scout = Engine::start(Config::parse(url.as_ref())?, Start::ForeignOnly).await?;
        match Arc::new(scout).on_own_runtime(has_a_bucket).await? {
            true => Self::connect(url).await.map(Some),
            false => Ok(None),
        }
    }

    /// Returns the state of `name` with its first 1,000 tickets, or `None` if it is not in use.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn status(&self, name: impl AsRef<[u8]>) -> Result<Option<Status>> {
        let handle = self.handle(name);
        let answer = handle.call(call::inspect(&handle.name, None, 0, MOST_LISTED)).await?;
        Ok(call::summary(answer)?.map(|summary| status(handle.name.as_bytes().to_vec(), summary)))
    }

    /// Yields each name in use that matches `pattern`, in no order, with one or two of its tickets.
    ///
    /// In the pattern, `*` stands for any bytes, `?` for any one, and `\` escapes either. The server
    /// is read a page at a time, so names that come or go meanwhile may be missed.
    ///
    /// # Cancel safety
    ///
    /// Nothing is skipped if a wait for the next item is cancelled.
    pub fn list<P: AsRef<[u8]>>(
        &self,
        pattern: P,
    ) -> impl Stream<Item = Result<Status>> + Send + Unpin + use<P> {
        let pattern = match Wildcard::from_owned(pattern.as_ref().to_vec()) {
            Ok(pattern) => pattern,
            Err(error) => return stream::iter([Err(invalid!("bad pattern: {error}"))]).boxed(),
        };
        let engine = Arc::clone(&self.engine);
        let pages = stream::iter(0..engine.fleet.lanes.len())
            .map(move |bucket| pages(Arc::clone(&engine.fleet.lanes[bucket])).boxed())
            .flatten_unordered(4);
        // A scan repeats entries when its table is resized.
        let mut seen = HashSet::new();
        pages
            .map_ok(move |mut page| {
                page.retain(|(name, _)| pattern.is_match(name) && seen.insert(name.clone()));
                stream::iter(page).map(|(name, summary)| Ok(status(name, summary)))
            })
            .try_flatten()
            .boxed()
    }

    /// Takes `name` away from the holder with `token`, and returns how long it may still hold it.
    ///
    /// The holder is told, and cannot renew. The lock passes on when it drops its guard, or at
    /// worst when its lease ends, so exclusion is kept. A detached hold has nobody to tell, and is
    /// cut to `max_lease`.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if no current holder has that token. Nothing changes then.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the lock may have been broken. Calling again is safe.
    pub async fn break_lock(
        &self,
        name: impl AsRef<[u8]>,
        token: impl Into<u64>,
    ) -> Result<Duration> {
        let (handle, token) = (self.handle(name), Token(token.into()));
        let mut from = FullId::default();
        loop {
            let answer = handle.call(call::revoke(&handle.name, token, &from)).await?;
            match answer.text[..].try_into() {
                Ok(next) => from = next,
                Err(_) => return Ok(Duration::from_millis(answer.number)),
            }
        }
    }
}

fn pages(lane: Arc<Lane>) -> impl Stream<Item = Result<Vec<(Vec<u8>, Summary)>>> {
    stream::try_unfold(Some(b"0".to_vec()), move |cursor| {
        let claim = cursor.map(|cursor| {
            Claim::start(&lane, |state| state.call(call::list(&cursor), Time::NEVER))
        });
        async move {
            let Some(claim) = claim else { return Ok::<_, Error>(None) };
            let page = call::page(claim?.answer().await?)?;
            Ok(Some((page.locks, page.next)))
        }
    })
}

fn status(name: Vec<u8>, summary: Summary) -> Status {
    let Summary { limit, used, holder_count, waiter_count, .. } = summary;
    let usage = match (summary.kind, summary.latch) {
        (_, Some(latch)) => {
            Usage::Latch { count: limit, remaining: latch.remaining, expires_in: latch.expires_in }
        }
        (Kind::Semaphore, _) => Usage::Semaphore { limit, used },
        (Kind::Election, _) => Usage::Election,
        _ => Usage::Lock {
            shared: (1..EXCLUSIVE).contains(&used),
            period_left: Some(summary.kept_for).filter(|left| !left.is_zero()),
        },
    };
    // Observers ask for nothing.
    let tickets = summary.tickets.into_iter().filter(|ticket| ticket.permits != Some(0));
    let (mut holders, waiters): (Vec<_>, Vec<_>) = tickets.partition(|ticket| ticket.token.0 > 0);
    holders.sort_by_key(|holder| holder.token);
    let waiter =
        |Holder { host, pid, label, permits, age, .. }| Waiter { host, pid, label, permits, age };
    let waiters = waiters.into_iter().map(waiter).collect();
    Status { name, usage, holder_count, waiter_count, holders, waiters }
}
