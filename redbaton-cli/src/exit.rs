//! Exit statuses, and how errors map to them.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use redbaton::Error;
use rustix::process::Signal;

use crate::job::terminal::Terminal;
use crate::signals::{self, Target};
use crate::stderr::say;

pub(crate) const FAILED: u8 = 1;
pub(crate) const USAGE: u8 = 2;
pub(crate) const MISSING: u8 = 66;
pub(crate) const UNREACHABLE: u8 = 69;
pub(crate) const INTERNAL: u8 = 70;
pub(crate) const SYSTEM: u8 = 71;
pub(crate) const NOT_ACQUIRED: u8 = 75;
pub(crate) const LOST: u8 = 76;
pub(crate) const DENIED: u8 = 77;
pub(crate) const NOT_EXECUTABLE: u8 = 126;
pub(crate) const NOT_FOUND: u8 = 127;

pub(crate) type Outcome<T = ()> = Result<T, Exit>;

/// Any way for a command to end but plain success.
#[derive(Debug)]
pub(crate) enum Exit {
    /// Our own failure, which needs explaining.
    Failed { status: u8, message: String },
    /// The job's status, passed on.
    Status(u8),
    /// A signal ended the wait or the job. `owed_to` has yet to hear of it, if it was typed.
    Signalled { number: i32, owed_to: Target },
}

impl Exit {
    pub(crate) fn failed(status: u8, message: impl Display) -> Self {
        Self::Failed { status, message: message.to_string() }
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Invalid(_) => USAGE,
            Error::LatchMissing => MISSING,
            Error::Unreachable(_) | Error::Unconfirmed => UNREACHABLE,
            Error::Busy { .. }
            | Error::TimedOut
            | Error::Recovering { .. }
            | Error::AlreadyRan { .. }
            | Error::MayHaveRun { .. } => NOT_ACQUIRED,
            Error::Lost(_) | Error::LatchExpired => LOST,
            Error::Denied(_) => DENIED,
            _ => INTERNAL,
        };
        Self::failed(status, error)
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The reader has had enough, so we end as quietly as the default action of PIPE would.
            io::ErrorKind::BrokenPipe => Signal::PIPE.into(),
            _ => Self::failed(SYSTEM, error),
        }
    }
}

impl From<Signal> for Exit {
    fn from(signal: Signal) -> Self {
        Self::Signalled { number: signal.as_raw(), owed_to: Target::Process }
    }
}

pub(crate) fn conclude(outcome: Outcome) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(()) => 0,
        Err(Exit::Status(status)) => status,
        Err(Exit::Failed { status, message }) => {
            say(message);
            status
        }
        Err(Exit::Signalled { number, owed_to }) => {
            // After Ctrl-C a shell abandons its loop or script only if its child died of INT.
            if number == Signal::INT.as_raw() && Terminal::open().is_some_and(|it| it.is_ours()) {
                signals::raise_uncaught(Signal::INT, owed_to);
            }
            128 + number as u8
        }
    })
}
