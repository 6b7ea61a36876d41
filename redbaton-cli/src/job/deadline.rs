//! When a job must be stopped, on a clock that the wrapper and its watchdog share.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A lease keeps running while this machine sleeps.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::Monotonic;

/// The time since boot.
pub(super) fn now() -> Duration {
    clock_gettime(CLOCK).try_into().expect("the clock starts at zero")
}

/// The times, since boot, at which a job gets TERM and KILL.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub term: Duration,
    pub kill: Duration,
}

impl Deadline {
    /// The deadline under a guard that is valid until `expiry`.
    ///
    /// A healthy guard always has 0.6 of its lease left. TERM at 0.3 leaves room for a slow
    /// renewal, and KILL at 0.1 leaves room for a slow death.
    pub(super) fn ahead_of(expiry: Duration, lease: Duration) -> Self {
        Self {
            term: expiry.saturating_sub(lease * 3 / 10),
            kill: expiry.saturating_sub(lease / 10),
        }
    }

    /// Brings TERM forward to `limit`, and KILL by as much.
    pub(super) fn at_latest(self, limit: Duration) -> Self {
        let advance = self.term.saturating_sub(limit);
        Self { term: self.term - advance, kill: self.kill - advance }
    }

    pub(super) fn to_bytes(self) -> [u8; 16] {
        (self.term.as_nanos() << 64 | self.kill.as_nanos()).to_ne_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_ne_bytes(bytes);
        Self {
            term: Duration::from_nanos((both >> 64) as u64),
            kill: Duration::from_nanos(both as u64),
        }
    }
}
