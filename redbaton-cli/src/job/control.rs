//! Job control: makes the wrapper and its job look like one process to the calling shell.

use std::mem;

use rustix::process::{Signal, kill_current_process_group};

use super::group::Group;
use super::terminal::Terminal;
use crate::signals::{self, Target};
use crate::stderr::say;

/// What the wrapper catches, on top of [`signals::ENDING`], once there is a job.
pub(super) const SIGNALS: [Signal; 4] = [Signal::TSTP, Signal::TTIN, Signal::TTOU, Signal::WINCH];

pub(super) struct Control {
    /// The command's group. `None` before it exists, and once it is empty and its id may be reused.
    pub job: Option<Group>,
    terminal: Option<Terminal>,
    /// The job is stopped until it can have the terminal.
    awaits_terminal: bool,
    /// The wrapper was told to stop, and does once the job has.
    suspending: bool,
    /// The wrapper has passed on an INT.
    interrupted: bool,
    /// The job had the terminal when it died.
    inherited: bool,
}

impl Control {
    pub(super) fn new() -> Self {
        Self {
            job: None,
            terminal: Terminal::open(),
            awaits_terminal: false,
            suspending: false,
            interrupted: false,
            inherited: false,
        }
    }

    /// Returns whether the job is to take the terminal as it starts.
    pub(super) fn promise_terminal(&self) -> bool {
        self.terminal(Terminal::promise)
    }

    /// Acts on a signal that the wrapper received, or returns true if it is for the whole job.
    pub(super) fn on_signal(&mut self, signal: Signal) -> bool {
        match signal {
            // Another stage of our pipeline wants the terminal.
            Signal::TTIN | Signal::TTOU if self.reclaim() || self.terminal(Terminal::is_ours) => {
                let _ = kill_current_process_group(Signal::CONT);
            }
            Signal::TSTP | Signal::TTIN | Signal::TTOU if self.job.is_none() => {
                suspend(signal, Target::Process);
            }
            Signal::TSTP | Signal::TTIN | Signal::TTOU => {
                self.suspending = true;
                // A job that is already stopped would not report it again.
                self.signal(Signal::CONT);
                self.signal(Signal::TSTP);
            }
            Signal::WINCH => self.signal(signal),
            _ => {
                self.interrupted |= signal == Signal::INT;
                return true;
            }
        }
        false
    }

    /// Acts on a member of the job having been stopped by signal `number`.
    pub(super) fn on_stop(&mut self, number: i32) {
        if let Some(signal @ (Signal::TTIN | Signal::TTOU)) = Signal::from_named_raw(number) {
            if !mem::replace(&mut self.awaits_terminal, true) && !self.terminal(Terminal::is_ours) {
                // The same signal tells a shell, or an enclosing `run`, what we need.
                suspend(signal, Target::Group);
            }
            return self.offer_terminal();
        }
        if self.reclaim() {
            // Ctrl-Z reached only the job.
            suspend(Signal::TSTP, Target::Group);
        } else if self.suspending {
            suspend(Signal::TSTP, Target::Process);
        } else {
            // Whoever stopped the job behind our back can continue it. It keeps the lock.
            return;
        }
        self.suspending = false;
        if self.terminal(Terminal::is_ours_alone) {
            self.lend();
        }
        self.signal(Signal::CONT);
    }

    /// Continues a job that awaits the terminal, if that is ours to lend. No signal announces
    /// `fg` to a running process, so this is called regularly.
    pub(super) fn offer_terminal(&mut self) {
        if self.awaits_terminal && self.lend() {
            self.awaits_terminal = false;
            self.signal(Signal::CONT);
        }
    }

    /// Called regularly once the command has ended. Takes the terminal back from a group that is
    /// empty, so that keys reach the rest of the job through us, and returns whether it did so.
    pub(super) fn inherit_terminal(&mut self, killed: bool) -> bool {
        self.job.take_if(|job| !job.is_alive());
        let Some(terminal) = self.terminal.as_ref().filter(|terminal| terminal.inherit()) else {
            return false;
        };
        if killed {
            terminal.restore_modes();
        }
        self.inherited = true;
        true
    }

    /// Who missed a Ctrl-C, had there been one.
    pub(super) fn owed_to(&self) -> Target {
        if self.inherited && !self.interrupted { Target::Group } else { Target::Process }
    }

    fn signal(&self, signal: Signal) {
        self.job.inspect(|job| job.signal(signal));
    }

    fn lend(&self) -> bool {
        self.job.is_some_and(|job| self.terminal(|terminal| terminal.lend(job)))
    }

    fn reclaim(&self) -> bool {
        self.job.is_some_and(|job| self.terminal(|terminal| terminal.reclaim(job)))
    }

    fn terminal(&self, test: impl FnOnce(&Terminal) -> bool) -> bool {
        self.terminal.as_ref().is_some_and(test)
    }
}

fn suspend(signal: Signal, target: Target) {
    say("a suspended job is not renewed: resume it before its lease ends, or it is killed");
    signals::raise_uncaught(signal, target);
}
