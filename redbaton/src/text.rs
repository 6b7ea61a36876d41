//! Showing durations and other people's text.

use std::fmt;
use std::time::Duration;

/// Shows a duration to the millisecond, or to the second once it is long.
pub(crate) fn rounded(duration: Duration) -> impl fmt::Display {
    humantime::format_duration(match duration.as_secs() {
        0 => Duration::from_millis(duration.subsec_millis().into()),
        seconds => Duration::from_secs(seconds),
    })
}

/// Quotes bytes so that they cannot act on a terminal.
pub(crate) fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(text))
}
