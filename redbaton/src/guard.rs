use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use crate::claim::Claim;
use crate::clock::Time;
use crate::error::{Error, Loss, Result, invalid};
use crate::format::Format;
use crate::hold_id::{HoldId, lifetime_ms};
use crate::ops::Kind;
use crate::section::{Hold, Section};
use crate::token::Token;
use crate::wire::call;

/// Proof of holding a lock, permits or a leadership. Its lease is renewed for as long as it lives.
///
/// Dropping it releases without waiting, from any thread, inside a runtime or not. Before a process
/// exits, [`unlock`](Self::unlock) it, or drop it and [`close`](crate::Client::close) the client.
/// Otherwise the lock may pass on only when its lease ends.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard<T = Token> {
    pub(crate) section: Section,
    token: PhantomData<fn() -> T>,
}

impl Guard {
    /// Returns the fencing token, which is valid for every name held.
    ///
    /// It rises if an [`Owner`](crate::Owner) re-enters the lock as part of a multi-lock.
    pub fn token(&self) -> Token {
        self.section.first.fence()
    }

    /// Whether a job that got this guard from [`once_per`](crate::Mutex::once_per) may have run in
    /// this period before, because the server is new or has lost data since the period began.
    pub fn may_have_run(&self) -> bool {
        self.section.may_have_run
    }

    /// Returns each name held, in byte order, with the token of its own grant.
    ///
    /// These are what [`status`](crate::Client::status) shows. They too rise from grant to grant, but
    /// may be below [`token`](Self::token), so give a resource one sort or the other.
    pub fn tokens(&self) -> impl Iterator<Item = (&[u8], Token)> {
        self.section.holds().map(|hold| (hold.terms.name.as_bytes(), hold.token))
    }

    /// Gives up the guard but not the hold, which then lasts for `lifetime` without renewal.
    ///
    /// Any process can [`extend`](crate::Client::extend) or [`release`](crate::Client::release) it
    /// by the id. This waits for the server's replicas, so the hold outlives a failover. But nobody is
    /// told if the server loses its data, so the resource should check the token.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a lifetime outside 100 ms to 30 days, or unless this is the only guard
    /// of a single name. [`Error::Unreachable`] if a replica that could be promoted does not confirm
    /// it. On any error the hold is released.
    ///
    /// # Cancel safety
    ///
    /// Cancelling releases the hold.
    pub async fn detach(self, lifetime: Duration) -> Result<HoldId> {
        let lifetime = lifetime_ms(lifetime)?;
        if self.section.first.terms.format != Format::Native {
            return Err(invalid!("only a native hold can be detached"));
        }
        let hold = Arc::into_inner(self.section.first).filter(|_| self.section.others.is_empty());
        let mut hold = hold.ok_or_else(|| not_sole("detached"))?;
        let (ticket, token) = (hold.keep_ticket()?, hold.fence());
        let (claim, name) = (&mut hold.claim, &hold.terms.name);
        let detach = call::detach(name, &ticket, lifetime);
        Claim::start(&claim.lane, |state| state.call(detach, Time::NEVER))?.answer().await?;
        claim.lane.with(|state| state.forget(claim.id)).map_err(Error::Lost)?;
        claim.absent = true;
        Ok(HoldId { name: name.clone(), ticket, token })
    }
}

impl<T> Guard<T> {
    pub(crate) fn new(section: Section) -> Self {
        Self { section, token: PhantomData }
    }

    /// Returns the lease, or the shortest one if there are several.
    pub fn lease(&self) -> Duration {
        self.section.holds().map(|hold| hold.terms.lease).min().unwrap_or_default()
    }

    /// Whether the lock is still held. It turns false, for good, before any conflicting grant.
    pub fn is_held(&self) -> bool {
        self.section.validity().is_ok()
    }

    /// Returns how long no conflicting grant can be made, even if nothing more is heard from the
    /// server. It is zero once the lock is lost.
    pub fn valid_for(&self) -> Duration {
        self.section.validity().unwrap_or_default()
    }

    /// Waits until the lock is lost, and says why.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect, and any number of tasks may wait at once.
    pub async fn lost(&self) -> Loss {
        self.section.lost().await
    }

    /// Releases, and waits until the lock has passed on or the server has confirmed.
    ///
    /// A re-entered lock is released by the last of its guards. A lost one is released too, so that
    /// its successor need not wait for the lease to end.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if the lock was lost before this call, so that the work done under it may
    /// have overlapped another's. [`Error::Unconfirmed`] if the server is silent for a second.
    ///
    /// # Cancel safety
    ///
    /// The release completes even if this future is dropped, polled or not.
    pub async fn unlock(self) -> Result<()> {
        self.section.unlock().await
    }

    /// Gives up a leadership. It is [`unlock`](Self::unlock) by another name, and as cancel-safe.
    ///
    /// # Errors
    ///
    /// Those of `unlock`.
    pub async fn resign(self) -> Result<()> {
        self.unlock().await
    }

    /// Returns another guard for the same hold, with the same token.
    ///
    /// Code that cannot be handed a guard can re-enter through an [`Owner`](crate::Owner).
    pub fn reenter(&self) -> Self {
        Self::new(self.section.clone())
    }

    /// Turns a write lock into a read lock without a gap, and lets waiting readers in.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`], or [`Error::Invalid`] unless this is the only guard of a single lock.
    pub fn downgrade(&mut self) -> Result<()> {
        let Hold { claim, terms, .. } = &*self.section.first;
        if terms.kind != Kind::Lock || !matches!(terms.format, Format::Native | Format::RwLock) {
            return Err(invalid!("only a rw-lock can be downgraded"));
        }
        // Counting guards under the state's mutex keeps an owner from re-entering in between.
        claim.lane.with(|state| {
            match Arc::strong_count(&self.section.first) + self.section.others.len() {
                1 => state.end_turn(claim.id, 1).map(drop).map_err(Error::Lost),
                _ => Err(not_sole("downgraded")),
            }
        })
    }
}

fn not_sole(done: &str) -> Error {
    invalid!("a guard that is re-entered or holds several names cannot be {done}")
}

impl<T> fmt::Debug for Guard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard ")?;
        f.debug_map()
            .entries(self.section.holds().map(|hold| (&hold.terms.name, hold.token)))
            .finish()
    }
}
