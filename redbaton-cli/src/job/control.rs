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
    job: Group,
    terminal: Option<Terminal>,
    /// The job is stopped until it can have the terminal.
    awaits_terminal: bool,
    /// The wrapper was told to stop, and does once the job has.
    suspending: bool,
    /// The wrapper has passed on an INT.
    interrupted: bool,
}

impl Control {
    pub(super) fn new(job: Group, terminal: Option<Terminal>) -> Self {
        Self { job, terminal, awaits_terminal: false, suspending: false, interrupted: false }
    }

    /// Acts on a signal that the wrapper received.
    pub(super) fn on_signal(&mut self, signal: Signal) {
        match signal {
            // Another stage of our pipeline wants the terminal.
            Signal::TTIN | Signal::TTOU if self.reclaim() || self.terminal(Terminal::is_ours) => {
                let _ = kill_current_process_group(Signal::CONT);
            }
            Signal::TSTP | Signal::TTIN | Signal::TTOU => {
                self.suspending = true;
                // A job that is already stopped would not report it again.
                self.job.signal(Signal::CONT);
                self.job.signal(Signal::TSTP);
            }
            Signal::WINCH => self.job.signal(signal),
            _ => {
                self.interrupted |= signal == Signal::INT;
                self.job.deliver(signal);
            }
        }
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
        self.terminal(|terminal| terminal.is_ours_alone() && terminal.lend(self.job));
        self.job.signal(Signal::CONT);
    }

    /// Continues a job that awaits the terminal, if that is ours to lend. No signal announces
    /// `fg` to a running process, so this is called regularly.
    pub(super) fn offer_terminal(&mut self) {
        if self.awaits_terminal && self.terminal(|terminal| terminal.lend(self.job)) {
            self.awaits_terminal = false;
            self.job.signal(Signal::CONT);
        }
    }

    /// Takes the terminal back from the dead job, and returns who missed a Ctrl-C, had there
    /// been one.
    pub(super) fn finish(&self, killed: bool) -> Target {
        let Some(terminal) = self.terminal.as_ref().filter(|terminal| terminal.inherit()) else {
            return Target::Process;
        };
        if killed {
            terminal.restore_modes();
        }
        if self.interrupted { Target::Process } else { Target::Group }
    }

    fn reclaim(&self) -> bool {
        self.terminal(|terminal| terminal.reclaim(self.job))
    }

    fn terminal(&self, test: impl FnOnce(&Terminal) -> bool) -> bool {
        self.terminal.as_ref().is_some_and(test)
    }
}

fn suspend(signal: Signal, target: Target) {
    say("a suspended job is not renewed: resume it before its lease ends, or it is killed");
    signals::raise_uncaught(signal, target);
}
