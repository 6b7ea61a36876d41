//! The controlling terminal, which the wrapper lends to its job.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, IsTerminal};

use rustix::process::{Pid, Signal, getpgrp, getpid};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

use super::group::Group;
use crate::signals;

const DEVICE: &str = "/dev/tty";

pub(crate) struct Terminal {
    device: File,
    /// The modes from before the job, unless they were another program's.
    modes: Option<Termios>,
    lent: Cell<bool>,
}

impl Terminal {
    pub(crate) fn open() -> Option<Self> {
        let mut terminal =
            Self { device: File::open(DEVICE).ok()?, modes: None, lent: false.into() };
        if terminal.is_ours_alone() {
            terminal.modes = tcgetattr(&terminal.device).ok();
        }
        Some(terminal)
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.foreground() == Some(Group(getpgrp()))
    }

    /// In a pipeline another stage may need the terminal, so there the job has to ask for it.
    pub(super) fn is_ours_alone(&self) -> bool {
        self.is_ours() && io::stdin().is_terminal() && io::stdout().is_terminal()
    }

    /// Returns whether a job may take the terminal as it starts, by a [`handover`].
    pub(super) fn promise(&self) -> bool {
        self.lent.set(self.is_ours_alone());
        self.lent.get()
    }

    /// Returns whether `job` now has the terminal.
    pub(super) fn lend(&self, job: Group) -> bool {
        let lent = self.is_ours() && bring_forward(&self.device, job.0);
        self.lent.set(self.lent.get() || lent);
        lent
    }

    /// Takes the terminal back from `job`, and returns whether it had it.
    pub(super) fn reclaim(&self, job: Group) -> bool {
        self.foreground() == Some(job) && self.lent.take() && bring_forward(&self.device, getpgrp())
    }

    /// Takes the terminal back from a borrower that has died, and returns whether there was one.
    pub(super) fn inherit(&self) -> bool {
        self.foreground().is_some_and(|owner| !owner.is_alive() && self.reclaim(owner))
    }

    /// Undoes what a killed job could not, such as raw mode.
    pub(super) fn restore_modes(&self) {
        if let Some(modes) = &self.modes {
            let _ = tcsetattr(&self.device, OptionalActions::Now, modes);
        }
    }

    fn foreground(&self) -> Option<Group> {
        tcgetpgrp(&self.device).ok().map(Group)
    }
}

/// Returns an async-signal-safe call by which a group's leader takes the terminal.
pub(super) fn handover() -> io::Result<impl Fn()> {
    let device = File::open(DEVICE)?;
    Ok(move || {
        bring_forward(&device, getpid());
    })
}

fn bring_forward(device: &File, group: Pid) -> bool {
    signals::ignoring(Signal::TTOU, || tcsetpgrp(device, group)).is_ok()
}
