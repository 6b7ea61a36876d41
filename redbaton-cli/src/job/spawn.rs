//! Starting a job, with no moment at which it runs unwatched.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{Pid, getpid};

use super::channel::Channel;
use super::deadline::now;
use super::group::Group;
use super::members::adopt_orphans;
use super::message::{Report, Start};
use super::terminal;

/// Starts `command` as the leader of a new group, unless it is too late for that.
#[expect(unsafe_code, reason = "no crate runs code between fork and exec safely")]
pub(super) fn spawn(mut command: Command, start: &Start, wrapper: &Channel) -> io::Result<Group> {
    adopt_orphans()?;
    let report = wrapper.sender()?;
    let take_terminal = start.take_terminal.then(terminal::handover).transpose()?;
    let start_by = start.by;
    // The child does this itself, as its parent may be killed or stopped at any point.
    let prepare = move || {
        report(&Report::Forked(getpid().as_raw_pid()))?;
        if start_by <= now() {
            return Err(io::Error::from(Errno::TIMEDOUT));
        }
        if let Some(take_terminal) = &take_terminal {
            take_terminal();
        }
        Ok(())
    };
    // SAFETY: `prepare` makes only async-signal-safe system calls, and does not allocate.
    unsafe { command.process_group(0).pre_exec(prepare) };
    Ok(Group(Pid::from_child(&command.spawn()?)))
}
