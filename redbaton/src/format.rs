//! How a lock is stored on the server.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Format {
    Native,
    RLock,
    FairLock,
    FencedLock,
    RwLock,
    Semaphore,
    ExpirableSemaphore,
    Latch,
    Plain(Arc<PlainOptions>),
}

impl Format {
    pub(crate) fn is_renewed(&self) -> bool {
        !matches!(self, Self::Plain(options) if options.fixed_lease)
    }

    pub(crate) fn has_further_keys(&self) -> bool {
        !matches!(self, Self::Native | Self::RLock | Self::Latch | Self::Plain(_))
    }

    /// How long a release is worth retrying.
    pub(crate) fn outlives(&self, lease: Duration) -> Duration {
        match self {
            // Its permits never return by themselves.
            Self::Semaphore => Duration::from_secs(24 * 3600),
            _ => lease,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PlainOptions {
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) fixed_lease: bool,
    pub(crate) retry: Retry,
}

/// When to try a plain lock again, since nothing announces its release.
///
/// The default backs off from 2 ms to 50 ms, without a limit on attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Retry {
    first: Duration,
    longest: Duration,
    pub(crate) attempts: Option<u32>,
}

impl Retry {
    /// Tries at a fixed interval.
    pub fn every(interval: Duration) -> Self {
        Self::backoff(interval, interval)
    }

    /// Doubles the pause from `first` up to `longest`, with jitter.
    pub fn backoff(first: Duration, longest: Duration) -> Self {
        Self { first, longest, attempts: None }
    }

    /// Fails as [busy](crate::Error::Busy) after this many attempts, counting the first.
    #[must_use]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }

    /// The pause after `earlier` pauses.
    pub(crate) fn pause(&self, earlier: u32, seed: u64) -> Duration {
        if self.first >= self.longest {
            return self.first;
        }
        // Jitter adds up to as much again.
        let backoff = ExponentialBuilder::new()
            .with_min_delay(self.first)
            .with_max_delay(self.first.max(self.longest / 2))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(seed.wrapping_add(earlier.into()));
        backoff.build().nth(earlier.min(40) as usize).unwrap_or(self.longest).min(self.longest)
    }

    /// The pauses between attempts to reach a server.
    pub(crate) fn reconnect() -> Self {
        Self::backoff(Duration::from_millis(5), Duration::from_millis(300))
    }
}

impl Default for Retry {
    fn default() -> Self {
        Self::backoff(Duration::from_millis(2), Duration::from_millis(50))
    }
}
