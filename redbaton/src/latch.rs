use std::time::Duration;

use crate::clock::Time;
use crate::error::{Error, Result, invalid};
use crate::handle::Handle;
use crate::hold_id::lifetime_ms;
use crate::name::check_name;
use crate::ops::{FullId, Kind};
use crate::wire::call::{self, LatchState};

/// What the script tells observers when the count reaches zero.
const DONE: u64 = 1;

/// A gate that opens when a number of named participants have arrived.
///
/// A latch is done, [expired](Error::LatchExpired) or [missing](Error::LatchMissing). The server
/// remembers the outcome until an hour after the expiry. After a restart it is missing, since the
/// server may have come back with an earlier round under the same name.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let import = client.latch("import");
/// import.create(2, std::time::Duration::from_secs(60)).await?;
/// import.count_down("users").await?;
/// import.count_down("orders").await?;
/// import.wait().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Latch {
    pub(crate) handle: Handle,
}

/// The result of a [`count_down`](Latch::count_down).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arrival {
    /// False if the participant had arrived before, or the latch was already done.
    pub counted: bool,
    /// How many are still to arrive.
    pub remaining: u32,
}

impl Latch {
    /// Creates the latch, to expire after `expiry` (100 ms to 30 days).
    ///
    /// Returns false, and changes nothing, if it exists with the same count and its expiry has not
    /// passed. So every participant may call this.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the latch is created once or not at all.
    pub async fn create(&self, count: u32, expiry: Duration) -> Result<bool> {
        if count == 0 {
            return Err(invalid!("a latch's count must be at least 1"));
        }
        let create = call::create_latch(&self.handle.name, count, lifetime_ms(expiry)?.into());
        Ok(self.handle.call(create).await?.number == 1)
    }

    /// Records the arrival of `participant`, who counts only once.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the arrival may have counted. Calling again is safe.
    pub async fn count_down(&self, participant: impl AsRef<[u8]>) -> Result<Arrival> {
        check_name("participant", participant.as_ref())?;
        let answer =
            match self.handle.call(call::count_down(&self.handle.name, participant.as_ref())).await
            {
                Err(Error::Lost(_)) => return Err(Error::LatchMissing),
                answer => answer?,
            };
        let (state, counted) = call::arrival(answer)?;
        Ok(Arrival { counted, remaining: remaining(state)? })
    }

    /// Returns how many are still to arrive.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn remaining(&self) -> Result<u32> {
        remaining(self.look().await?.0)
    }

    /// Waits, without polling and through outages, until the latch is done.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect on the latch.
    pub async fn wait(&self) -> Result<()> {
        self.wait_until(Time::NEVER).await
    }

    /// Like [`wait`](Self::wait), and as cancel-safe, but fails with [`Error::TimedOut`] after
    /// `timeout`. A silent server is given three seconds, however short that is.
    pub async fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.wait_until(self.handle.engine.now() + timeout).await
    }

    /// Deletes the latch, and returns whether there was one. Its waiters find it missing.
    ///
    /// # Cancel safety
    ///
    /// If cancelled, the latch is deleted once or not at all.
    pub async fn delete(&self) -> Result<bool> {
        Ok(self.handle.call(call::delete_latch(&self.handle.name)).await?.number == 1)
    }

    async fn wait_until(&self, deadline: Time) -> Result<()> {
        let now = || self.handle.engine.now();
        let mut awaited = None;
        loop {
            let (state, latest) = match self.look().await {
                Err(Error::Unreachable(_)) if now() < deadline => continue,
                looked => looked?,
            };
            let expiry = now() + state.expires_in;
            let (expires_at, first_expiry) = *awaited.get_or_insert((state.expires_at, expiry));
            if expires_at != state.expires_at {
                // Another latch has taken the name.
                return Err(if first_expiry <= now() {
                    Error::LatchExpired
                } else {
                    Error::LatchMissing
                });
            } else if remaining(state)? == 0 {
                return Ok(());
            } else if deadline <= now() {
                return Err(Error::TimedOut);
            }
            match self.handle.observe(Kind::Latch, latest, expiry.min(deadline)).await {
                Ok(news) if news.number == DONE => return Ok(()),
                Err(error @ Error::Unreachable(_)) if deadline <= now() => return Err(error),
                Ok(_) | Err(Error::TimedOut | Error::Recovering { .. } | Error::Unreachable(_)) => {
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn look(&self) -> Result<(LatchState, FullId)> {
        let summary = self.handle.inspect(Kind::Latch, 0).await?;
        summary
            .and_then(|summary| Some((summary.latch?, summary.latest)))
            .ok_or(Error::LatchMissing)
    }
}

fn remaining(state: LatchState) -> Result<u32> {
    match state.remaining {
        1.. if state.expires_in.is_zero() => Err(Error::LatchExpired),
        remaining => Ok(remaining),
    }
}
