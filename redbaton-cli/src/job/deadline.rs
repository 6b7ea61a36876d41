//! When a job must be stopped, on a clock that the wrapper and its watchdog share.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The longest time between looks at the clock, since timers stop while this machine sleeps.
pub(super) const TICK: Duration = Duration::from_millis(50);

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
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Deadline {
    pub term: Duration,
    pub kill: Duration,
    /// When `--on-loss` gets KILL. An early stop does not bring this forward.
    pub end: Duration,
}

impl Deadline {
    /// The deadline under a guard that is valid until `expiry`.
    ///
    /// A healthy guard always has 0.6 of its lease left. TERM at 0.3 leaves room for a slow
    /// renewal, and KILL at 0.1 leaves room for a slow death.
    pub(super) fn ahead_of(expiry: Duration, lease: Duration) -> Self {
        let kill = expiry.saturating_sub(lease / 10);
        Self { term: expiry.saturating_sub(lease * 3 / 10), kill, end: kill }
    }

    /// Brings TERM forward to `limit`, and KILL by as much.
    pub(super) fn at_latest(self, limit: Duration) -> Self {
        let advance = self.term.saturating_sub(limit);
        Self { term: self.term - advance, kill: self.kill - advance, ..self }
    }

    /// The time from TERM to KILL.
    pub(super) fn notice(self) -> Duration {
        self.kill - self.term
    }
}
