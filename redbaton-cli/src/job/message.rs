//! What the wrapper and its watchdog tell each other.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::deadline::Deadline;

/// What to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The variables to set, or with `None` to remove, in order.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// A script that stops the work which no signal reaches.
    pub on_loss: Option<OsString>,
    /// Processes that leave the command's group are no part of the job.
    pub group_only: bool,
}

impl Plan {
    pub(super) fn job(&self) -> Command {
        self.with_variables(Command::new(&self.command[0]), &self.command[1..])
    }

    pub(super) fn hook(&self) -> Option<Command> {
        let script = self.on_loss.clone()?;
        Some(self.with_variables(Command::new("/bin/sh"), &["-c".into(), script]))
    }

    fn with_variables(&self, mut command: Command, arguments: &[OsString]) -> Command {
        command.args(arguments);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// With the [`Plan`], the wrapper's first message.
#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    /// After this time the lease is too nearly over to start.
    pub by: Duration,
    pub deadline: Deadline,
    pub take_terminal: bool,
}

/// The wrapper's later messages.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Deadline(Deadline),
    Signal(i32),
}

/// The watchdog's messages. That the job is gone it says by exiting with success.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// The id of the command, and so of its group.
    Forked(i32),
    /// The command could not be run, with this `errno`.
    NotStarted(i32),
    /// This signal has suspended a member of the command's group.
    Suspended(i32),
    Ended(Ending),
    /// The job has had its TERM or KILL.
    Stopping,
    HookFailed,
    HookOverran,
}

/// How the command ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Ending {
    Status(u8),
    Signal(i32),
}
