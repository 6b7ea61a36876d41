//! The processes that make up a job: on Linux every descendant, elsewhere the command's group.
//!
//! A nested `run` passes signals on to its own job, which would otherwise get each twice. Every
//! method that signals leaves the group `hook` alone.

use std::io;

use rustix::process::Signal;

use super::group::Group;
use super::tree::{Nested, Tree};

/// Tells the watchdog of a nested `run` that its job is being stopped from outside.
pub(super) const OUTER_LOSS: Signal = Signal::ALARM;

/// Makes this process the parent of its descendants' orphans, so that none gets out of sight.
pub(super) fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

pub(super) struct Members {
    /// The command's group. `None` once it is empty, when its id may be reused.
    group: Option<Group>,
    group_only: bool,
}

impl Members {
    pub(super) fn new(group: Option<Group>, group_only: bool) -> Self {
        Self { group, group_only }
    }

    pub(super) fn group(&self) -> Option<Group> {
        self.group
    }

    /// A process counts until it is reaped.
    pub(super) fn any_left(&mut self) -> bool {
        self.group.take_if(|group| !group.is_alive());
        self.group.is_some() || !self.group_only && Tree::is_inhabited()
    }

    /// Sends `signal` and wakes any stopped member, which would otherwise not act on it.
    pub(super) fn deliver(&self, signal: Signal, hook: Option<Group>) {
        self.tree(Nested::Spare, hook).send(&[signal, Signal::CONT], self.group);
    }

    pub(super) fn terminate(&self, hook: Option<Group>) {
        let tree = self.tree(Nested::Spare, hook);
        // First, or a nested job might end before its watchdog knows to run `--on-loss`.
        tree.tell_watchdogs(&[OUTER_LOSS, Signal::CONT]);
        tree.send(&[Signal::TERM, Signal::CONT], self.group);
    }

    /// Leaves nested watchdogs to kill their jobs and run their hooks.
    pub(super) fn kill(&self, hook: Option<Group>) {
        self.tree(Nested::Spare, hook).send(&[Signal::KILL], self.group);
    }

    /// It can miss a process that is changing its group, so repeat it while any is left.
    pub(super) fn kill_all(&self, hook: Option<Group>) {
        // Reading the tree takes a while on a busy machine, and most of the job need not wait.
        self.group.inspect(|group| group.signal(Signal::KILL));
        self.tree(Nested::Include, hook).send(&[Signal::KILL], self.group);
    }

    fn tree(&self, nested: Nested, hook: Option<Group>) -> Tree {
        if self.group_only { Tree::default() } else { Tree::read(nested, hook) }
    }
}
