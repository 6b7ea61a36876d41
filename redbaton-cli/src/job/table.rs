//! The system's table of processes, from Linux's `/proc`.

use procfs::process::Stat;
use rustix::process::{Pid, getpid};

use super::group::Group;
use super::watchdog;

pub(super) struct Process {
    pub id: Pid,
    pub parent: Option<Pid>,
    pub group: Group,
    pub is_watchdog: bool,
    /// Tells it from a later process with the same id.
    started: u64,
}

impl Process {
    /// Whether its id, and so that of its group, still mean what they did.
    pub(super) fn is_unchanged(&self) -> bool {
        let process = procfs::process::Process::new(self.id.as_raw_pid());
        let current = process.and_then(|process| process.stat()).ok().and_then(Self::new);
        current
            .is_some_and(|current| (current.started, current.group) == (self.started, self.group))
    }

    fn new(stat: Stat) -> Option<Self> {
        // A process that is being reaped shows a group of -1.
        let id = |raw: i32| Pid::from_raw(raw.max(0));
        Some(Self {
            id: id(stat.pid)?,
            parent: id(stat.ppid),
            group: Group(id(stat.pgrp)?),
            is_watchdog: stat.comm == watchdog::NAME,
            started: stat.starttime,
        })
    }
}

/// Every process in sight, including those that are dead but not yet reaped.
pub(super) fn read() -> Vec<Process> {
    // The `/proc` of another pid namespace has ids that mean other processes here.
    if !procfs::process::Process::myself().is_ok_and(|own| own.pid == getpid().as_raw_pid()) {
        return Vec::new();
    }
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    processes.filter_map(|process| Process::new(process.stat().ok()?)).collect()
}
