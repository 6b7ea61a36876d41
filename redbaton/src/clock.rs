//! The client's time, and durations as people write them.

use std::ops::{Add, Sub};
use std::time::Duration;

use crate::error::{Result, invalid};

/// Nanoseconds since the client started. Arithmetic saturates, so any `Duration` is safe to add.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Time(u64);

impl Time {
    pub(crate) const START: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Clock {
    /// Counts suspend, during which a lease runs out like at any other time.
    Boot(boot_time::Instant),
    /// Stops when a test pauses time.
    #[cfg(feature = "memory")]
    Tokio(tokio::time::Instant),
}

impl Clock {
    pub(crate) fn now(&self) -> Time {
        Time::START
            + match self {
                Self::Boot(start) => start.elapsed(),
                #[cfg(feature = "memory")]
                Self::Tokio(start) => start.elapsed(),
            }
    }
}

/// Reads a duration: a number of seconds (`0.3`), or numbers with units (`500ms`, `2m`, `1h30m`).
///
/// # Errors
///
/// [`Error::Invalid`](crate::Error::Invalid) for anything else.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    duration.ok_or_else(|| invalid!("{text:?} is not a duration; write one like 0.3, 500ms or 2m"))
}

/// Converts to the milliseconds that the server counts in, if `duration` is within bounds.
pub(crate) fn millis_within(
    what: &str,
    duration: Duration,
    least: Duration,
    most: Duration,
) -> Result<u64> {
    if (least..=most).contains(&duration) {
        return Ok(duration.as_millis() as u64);
    }
    let [given, least, most] = [duration, least, most].map(humantime::format_duration);
    Err(invalid!("{what} must be from {least} to {most}, not {given}"))
}
