//! Starting a job, with no moment at which it runs unwatched.

use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Pid;

use super::deadline::now;
use super::group::Group;
use super::terminal::Terminal;
use super::watchdog::Watchdog;
use crate::exit::{self, Exit, Outcome};

/// Starts `command` as the leader of a new group, unless it is already `start_by`.
#[expect(unsafe_code, reason = "no crate runs code between fork and exec safely")]
pub(super) fn spawn(
    mut command: Command,
    start_by: Duration,
    watchdog: &Watchdog,
    terminal: Option<&Terminal>,
) -> Outcome<Group> {
    // Orphans that `init` is slow to reap would make a dead group look alive.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
        .map_err(io::Error::from)?;

    let enrol = watchdog.enrolment()?;
    let terminal = terminal.filter(|terminal| terminal.is_ours_alone());
    let take_terminal = terminal.map(Terminal::handover).transpose()?;
    // The child does this itself, as the wrapper may be killed or stopped at any point.
    let prepare = move || {
        enrol()?;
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

    let leader = command.spawn().map_err(|error| {
        let (status, cause) = match error.kind() {
            ErrorKind::TimedOut => (exit::LOST, "the lease is about to run out".to_owned()),
            ErrorKind::NotFound => (exit::NOT_FOUND, error.to_string()),
            _ => (exit::NOT_EXECUTABLE, error.to_string()),
        };
        Exit::failed(status, format_args!("cannot run {:?}: {cause}", command.get_program()))
    })?;
    Ok(Group(Pid::from_child(&leader)))
}
