//! Messages for the person who ran the command.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use rustix::process::Signal;
use tracing_subscriber::filter::{LevelFilter, filter_fn};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::signals;
use crate::text::printable;

/// A wait shorter than this is not worth a message.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(1);

pub(crate) fn say(message: impl Display) {
    write_line(&format!("redbaton: {message}"));
}

/// Writes one line, with any control characters spelled out.
pub(crate) fn write_line(text: &str) {
    let line = printable(text) + "\n";
    let mut stderr = io::stderr().lock();
    // Neither `stty tostop` nor a closed stderr may keep us from looking after a job.
    let _ = signals::ignoring(Signal::TTOU, || stderr.write_all(line.as_bytes()));
}

/// Shows the library's warnings, except that of a loss, which a job's supervisor reports.
pub(crate) fn show_library_warnings() {
    let lines = fmt::layer().without_time().with_writer(io::stderr);
    let no_losses = filter_fn(|event| event.fields().field("loss").is_none());
    tracing_subscriber::registry().with(lines).with(no_losses).with(LevelFilter::WARN).init();
}
