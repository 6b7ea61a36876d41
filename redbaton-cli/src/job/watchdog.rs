//! A second process that stops the job at its deadline, even if the wrapper is dead or frozen.
//!
//! Its stdin carries a deadline, the job's process group, and then each new deadline. The end of
//! that stream means that the wrapper has died.

use std::env;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, getpid};

use super::deadline::{Deadline, now};
use super::group::Group;
use crate::signals;

/// Not "redbaton", so that `pkill -9 redbaton` leaves it to do its work.
const NAME: &str = "baton-watchdog";

/// The wrapper's end. Dropping it dismisses the watchdog.
pub(crate) struct Watchdog {
    /// `None` once reaped, when its id may be reused.
    process: Option<Child>,
    pipe: PipeWriter,
}

impl Watchdog {
    pub(crate) fn spawn() -> io::Result<Self> {
        let (stdin, pipe) = io::pipe()?;
        let process = Command::new(env::current_exe()?)
            .arg0(NAME)
            // Out of reach of whatever is sent to the wrapper's group or the job's.
            .process_group(0)
            .stdin(stdin)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process: Some(process), pipe })
    }

    pub(super) fn feed(&self, deadline: Deadline) {
        // A broken pipe is a dead watchdog, which the wrapper finds when it reaps.
        let _ = (&self.pipe).write_all(&deadline.to_bytes());
    }

    /// Returns an async-signal-safe call by which a group's leader puts it under watch.
    pub(super) fn enrolment(&self) -> io::Result<impl Fn() -> io::Result<()> + use<>> {
        let pipe = self.pipe.try_clone()?;
        Ok(move || (&pipe).write_all(&getpid().as_raw_pid().to_ne_bytes()))
    }

    pub(super) fn pid(&self) -> Option<Pid> {
        self.process.as_ref().map(Pid::from_child)
    }

    pub(super) fn mark_reaped(&mut self) {
        self.process = None;
    }

    /// Ends the watch without waiting for the process to go.
    pub(super) fn dismiss(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.dismiss();
        if let Some(process) = &mut self.process {
            let _ = process.wait();
        }
    }
}

pub(crate) fn is_this_process() -> bool {
    env::args_os().next().is_some_and(|name| name == NAME)
}

pub(crate) fn main() -> ExitCode {
    signals::ENDING.into_iter().for_each(signals::ignore);
    #[cfg(target_os = "linux")]
    let _ = std::ffi::CString::new(NAME).map(|name| rustix::thread::set_name(&name));
    watch().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn watch() -> io::Result<()> {
    // Unbuffered, so that `poll` sees everything that is unread.
    let pipe = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let deadline = Deadline::from_bytes(read(&pipe)?);
    let leader = Pid::from_raw(i32::from_ne_bytes(read(&pipe)?));
    let group = Group(leader.ok_or(io::ErrorKind::InvalidData)?);

    // Any failure ends in KILL at once, without TERM: whatever killed the wrapper may be an
    // enclosing `run`, whose own lease is nearly over.
    let _ = enforce(&pipe, deadline, group);
    group.signal(Signal::KILL);
    Ok(())
}

/// Sends TERM when it is due, and returns when KILL is.
fn enforce(pipe: &File, mut deadline: Deadline, group: Group) -> io::Result<()> {
    while is_readable_before(pipe, deadline.term)? {
        deadline = Deadline::from_bytes(read(pipe)?);
    }
    if now() < deadline.kill {
        group.deliver(Signal::TERM);
    }
    while is_readable_before(pipe, deadline.kill)? {
        // Too late for a new deadline: only the end of the stream matters now.
        Deadline::from_bytes(read(pipe)?);
    }
    Ok(())
}

fn is_readable_before(pipe: &File, time: Duration) -> io::Result<bool> {
    let ready = retry_on_intr(|| {
        let left = time.saturating_sub(now()).try_into().expect("deadlines fit in 64 bits");
        poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&left))
    })?;
    Ok(ready > 0)
}

fn read<const N: usize>(mut pipe: &File) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    pipe.read_exact(&mut bytes)?;
    Ok(bytes)
}
