use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::claim::Claim;
use crate::error::{Error, Loss, Result, invalid};
use crate::hold_id::{HoldId, lifetime_ms};
use crate::ops::{EXCLUSIVE, Kind};
use crate::section::{Hold, Section};
use crate::token::Token;
use crate::wire::{call, request};

/// Proof of holding a lock, permits or a leadership. Its lease is renewed for as long as it lives.
///
/// Dropping it releases without waiting, from any thread, inside a runtime or not. Before a process
/// exits, [`unlock`](Self::unlock) it or [`close`](crate::Client::close) the client; otherwise the
/// lock may pass on only when its lease ends.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard(pub(crate) Arc<Section>);

impl Guard {
    /// Returns the fencing token. With several names, it is that of the first in byte order.
    pub fn token(&self) -> Token {
        self.0.first.token
    }

    /// Returns each name held, in byte order, with its token.
    pub fn tokens(&self) -> impl Iterator<Item = (&[u8], Token)> {
        self.0.holds().map(|hold| (hold.terms.name.as_bytes(), hold.token))
    }

    /// Whether the lock is still held. It turns false, for good, before any conflicting grant.
    pub fn is_held(&self) -> bool {
        self.0.validity().is_ok()
    }

    /// Returns how long no conflicting grant can be made, even if nothing more is heard from the
    /// server. It is zero once the lock is lost.
    pub fn valid_for(&self) -> Duration {
        self.0.validity().unwrap_or_default()
    }

    /// Waits until the lock is lost, and says why.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect, and any number of tasks may wait at once.
    pub async fn lost(&self) -> Loss {
        self.0.lost().await
    }

    /// Releases, and waits until the lock has passed on or the server has confirmed.
    ///
    /// A re-entered lock is released by the last of its guards.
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
        match Arc::try_unwrap(self.0) {
            Ok(section) => section.unlock().await,
            Err(shared) => {
                let validity = shared.validity();
                // The other guards may have gone in the meantime.
                match Arc::into_inner(shared) {
                    Some(section) => section.unlock().await,
                    None => validity.map(drop).map_err(Error::Lost),
                }
            }
        }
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
        Self(Arc::clone(&self.0))
    }

    /// Turns a write lock into a read lock without a gap, and lets waiting readers in.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`], or [`Error::Invalid`] unless this is the only guard of a single lock.
    pub fn downgrade(&mut self) -> Result<()> {
        let Hold { claim, terms, .. } = &self.0.first;
        if terms.kind != Kind::Lock {
            return Err(invalid!("only a lock can be downgraded"));
        }
        // Counting guards under the state's mutex keeps an owner from re-entering in between.
        claim.lane.with(|state| match Arc::strong_count(&self.0) + self.0.others.len() {
            1 => state.end_turn(claim.id, 1).map(drop).map_err(Error::Lost),
            _ => Err(not_sole("downgraded")),
        })
    }

    /// Gives up the guard but not the hold, which then lasts for `lifetime` without renewal.
    ///
    /// Any process can [`extend`](crate::Client::extend) or [`release`](crate::Client::release) it
    /// by the id. Nobody is told if the server loses it, so the resource should check the token.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] for a lifetime outside 100 ms to 30 days, or unless this is the only guard
    /// of a single name. On any error the hold is released.
    ///
    /// # Cancel safety
    ///
    /// Cancelling releases the hold.
    pub async fn detach(self, lifetime: Duration) -> Result<HoldId> {
        let lifetime = lifetime_ms(lifetime)?;
        let section = Arc::into_inner(self.0).filter(|section| section.others.is_empty());
        let mut section = section.ok_or_else(|| not_sole("detached"))?;
        let (claim, name) = (&mut section.first.claim, &section.first.terms.name);
        let ticket = claim.lane.with(|state| state.end_turn(claim.id, EXCLUSIVE));
        let ticket = request::full_id(section.client, ticket.map_err(Error::Lost)?);
        let detach = call::detach(name, &ticket, lifetime);
        Claim::start(&claim.lane, |state| state.call(detach))?.answer().await?;
        claim.lane.with(|state| state.forget(claim.id)).map_err(Error::Lost)?;
        claim.spent = true;
        Ok(HoldId { name: name.clone(), ticket, token: section.first.token })
    }
}

fn not_sole(done: &str) -> Error {
    invalid!("a guard that is re-entered or holds several names cannot be {done}")
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard ")?;
        f.debug_map().entries(self.0.holds().map(|hold| (&hold.terms.name, hold.token))).finish()
    }
}
