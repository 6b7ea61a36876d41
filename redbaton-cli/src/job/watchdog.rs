//! A second process, which starts the job and stops it even if the wrapper is dead or frozen.
//!
//! It stands between the two because an orphan goes to its nearest living ancestor that adopts
//! orphans. Whichever of the wrapper and the watchdog is killed, the other still has the whole job
//! below it.
//!
//! Its stdin is a socket, which carries the job's stdin, the [`Plan`], a [`Start`], and then
//! orders. The end of that stream means that the wrapper has died.

use std::env;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::channel::{self, Channel};
use super::keeper::Keeper;
use super::members::OUTER_LOSS;
use super::message::{Plan, Report, Start};
use super::spawn::spawn;
use crate::signals::Signals;

/// Not "redbaton", so that `pkill -9 redbaton` leaves it to do its work.
pub(super) const NAME: &str = "baton-watchdog";

/// The wrapper's end.
pub(crate) struct Watchdog {
    state: State,
    pub(super) channel: Channel,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Running(Pid),
    /// It has seen the last of the job.
    Finished,
    Died,
}

impl Watchdog {
    pub(crate) fn spawn() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        channel::send_file(&ours, io::stdin().as_fd())?;
        let channel = Channel::new(ours)?;
        let process = Command::new(env::current_exe()?)
            .arg0(NAME)
            // Out of reach of whatever is sent to the wrapper's group or the job's.
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .spawn()?;
        Ok(Self { state: State::Running(Pid::from_child(&process)), channel })
    }

    /// Reaps it if it has ended, and wakes it if it is stopped.
    pub(super) fn check(&mut self) -> State {
        self.wait(WaitOptions::NOHANG | WaitOptions::UNTRACED);
        self.state
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let State::Running(pid) = self.state {
            let _ = kill_process(pid, signal);
        }
    }

    /// Acts as if the wrapper had died, and waits for the watchdog to deal with that.
    pub(super) fn abandon(&mut self) {
        self.channel.close();
        self.signal(Signal::CONT);
        self.wait(WaitOptions::empty());
    }

    fn wait(&mut self, options: WaitOptions) {
        let State::Running(pid) = self.state else { return };
        match retry_on_intr(|| waitpid(Some(pid), options)) {
            Ok(None) => {}
            Ok(Some((_, status))) if status.stopped() => self.signal(Signal::CONT),
            Ok(Some((_, status))) if status.exit_status() == Some(0) => {
                self.state = State::Finished;
            }
            _ => self.state = State::Died,
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        self.wait(WaitOptions::empty());
    }
}

pub(crate) fn is_this_process() -> bool {
    env::args_os().next().is_some_and(|name| name == NAME)
}

pub(crate) fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = std::ffi::CString::new(NAME).map(|name| rustix::thread::set_name(&name));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.and_then(|runtime| runtime.block_on(watch()));
    result.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn watch() -> io::Result<()> {
    // Caught and not ignored, which the job would inherit.
    let mut signals = Signals::catch_ending()?;
    let mut children = signal(SignalKind::child())?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let stdin = channel::receive_file(&socket)?;
    let mut wrapper = Channel::new(socket)?;
    let (plan, start) = instructions(&mut wrapper).await?;

    let mut command = plan.job();
    command.stdin(stdin);
    let mut keeper = match spawn(command, &start, &wrapper) {
        Ok(group) => Keeper::new(&plan, Some(group), start.deadline),
        Err(error) => {
            let errno = Errno::from_io_error(&error).unwrap_or(Errno::INVAL);
            wrapper.send(&Report::NotStarted(errno.raw_os_error()));
            return Ok(());
        }
    };
    loop {
        while let Some(order) = wrapper.receive() {
            keeper.obey(order);
        }
        if wrapper.is_closed() {
            keeper.abandon();
        }
        let any_left = keeper.step();
        keeper.take_reports().iter().for_each(|report| wrapper.send(report));
        if !any_left {
            return Ok(());
        }
        tokio::select! {
            biased;
            signal = signals.next() => if signal == OUTER_LOSS {
                keeper.start_hook();
            },
            () = wrapper.changed() => {}
            _ = children.recv() => {}
            () = sleep(keeper.rest()) => {}
        }
    }
}

async fn instructions(wrapper: &mut Channel) -> io::Result<(Plan, Start)> {
    loop {
        match wrapper.receive() {
            Some(instructions) => return Ok(instructions),
            None if wrapper.is_closed() => return Err(ErrorKind::UnexpectedEof.into()),
            None => wrapper.changed().await,
        }
    }
}
