//! A job's process group.

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Group(pub Pid);

impl Group {
    pub(super) fn is_alive(self) -> bool {
        test_kill_process_group(self.0) != Err(Errno::SRCH)
    }

    pub(super) fn signal(self, signal: Signal) {
        // It fails only if no member is left that we may signal, and nothing more can be done.
        let _ = kill_process_group(self.0, signal);
    }
}
