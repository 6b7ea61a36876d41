//! The `--on-loss` command.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::deadline::{Deadline, now};
use super::group::Group;
use crate::signals;

/// A hook that is running, in a group of its own so that the job's signals can spare it.
pub(super) struct Hook {
    pub group: Group,
    /// `None` once it has been killed.
    kill_at: Option<Duration>,
}

impl Hook {
    pub(super) fn start(mut command: Command, deadline: Deadline) -> io::Result<Self> {
        command.process_group(0).stdin(Stdio::null()).stdout(io::stderr());
        // It is in the background, where `stty tostop` would suspend it.
        let leader = signals::ignoring(Signal::TTOU, || command.spawn())?;
        // After this machine has slept the lease may be over, but the work still needs stopping.
        let kill_at = deadline.end.max(now() + deadline.notice());
        Ok(Self { group: Group(Pid::from_child(&leader)), kill_at: Some(kill_at) })
    }

    /// Returns whether it did so now. A hook that ran on could stop the next holder's work.
    pub(super) fn kill_if_due(&mut self) -> bool {
        let is_due = self.kill_at.take_if(|time| *time <= now()).is_some();
        if is_due {
            self.group.signal(Signal::KILL);
        }
        is_due
    }

    pub(super) fn kill_at(&self) -> Option<Duration> {
        self.kill_at
    }
}
