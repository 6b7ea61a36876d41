//! Messages for the person who ran the command.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use rustix::process::Signal;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::signals;

/// A wait shorter than this is not worth a message.
pub(crate) const LONG_WAIT: Duration = Duration::from_secs(1);

pub(crate) fn say(message: impl Display) {
    write_line(&format!("redbaton: {message}"));
}

/// Writes one line, with any control characters spelled out.
pub(crate) fn write_line(text: &str) {
    let mut line = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => line.extend(character.escape_debug()),
            false => line.push(character),
        }
    }
    line.push('\n');
    let mut stderr = io::stderr().lock();
    // Neither `stty tostop` nor a closed stderr may keep us from looking after a job.
    let _ = signals::ignoring(Signal::TTOU, || stderr.write_all(line.as_bytes()));
}

pub(crate) fn rounded(duration: Duration) -> String {
    format!("{duration:.1?}")
}

pub(crate) fn show_library_warnings() {
    let lines = fmt::layer().without_time();
    tracing_subscriber::registry()
        .with(lines.with_writer(io::stderr))
        .with(LevelFilter::WARN)
        .init();
}
