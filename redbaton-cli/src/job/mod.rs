//! Runs a command as a process group that never outlives its guard.
//!
//! The wrapper keeps moving a deadline forward, and the [`watchdog`] enforces it. To stop the job,
//! for whatever reason, the wrapper gives it a last deadline.

mod control;
mod deadline;
mod group;
mod spawn;
pub(crate) mod terminal;
pub(crate) mod watchdog;

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use redbaton::Guard;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::exit::{self, Exit, Outcome};
use crate::signals::Signals;
use crate::stderr::{LONG_WAIT, say};
use control::Control;
use deadline::{Deadline, now};
use group::Group;
use terminal::Terminal;
use watchdog::Watchdog;

/// Runs `command`, and returns when every process of its group is dead.
pub(crate) async fn supervise<T>(
    command: Command,
    guard: &Guard<T>,
    max_hold: Option<Duration>,
    watchdog: &mut Watchdog,
    signals: &mut Signals,
) -> Outcome {
    signals.catch(&control::SIGNALS)?;
    let mut children = signal(SignalKind::child())?;
    let mut job = Job::start(command, guard, max_hold, watchdog)?;
    let tick = (guard.lease() / 20).min(Duration::from_millis(50));
    loop {
        tokio::select! {
            signal = signals.next() => job.control.on_signal(signal),
            loss = guard.lost(), if job.verdict.is_none() => {
                job.stop(exit::LOST, format_args!("the lock is lost: {loss}"));
            }
            _ = children.recv() => {}
            () = sleep(tick) => {}
        }
        job.reap();
        job.keep_deadline();
        if let Some(outcome) = job.outcome() {
            return outcome;
        }
        job.control.offer_terminal();
        job.mention_leftovers();
    }
}

struct Job<'a, T> {
    group: Group,
    guard: &'a Guard<T>,
    watchdog: &'a mut Watchdog,
    control: Control,
    /// When `--max-hold` ends.
    limit: Duration,
    deadline: Deadline,
    /// Our own exit status, once we have begun to stop the job.
    verdict: Option<u8>,
    leader_status: Option<WaitStatus>,
    mention_leftovers_at: Option<Duration>,
}

impl<'a, T> Job<'a, T> {
    fn start(
        command: Command,
        guard: &'a Guard<T>,
        max_hold: Option<Duration>,
        watchdog: &'a mut Watchdog,
    ) -> Outcome<Self> {
        let deadline = deadline_under(guard);
        let start_by = deadline.term;
        let limit = max_hold.map_or(Duration::MAX, |max_hold| now().saturating_add(max_hold));
        let deadline = deadline.at_latest(limit);
        watchdog.feed(deadline);

        let terminal = Terminal::open();
        let group =
            spawn::spawn(command, start_by, watchdog, terminal.as_ref()).inspect_err(|_| {
                watchdog.dismiss();
                terminal.as_ref().map(Terminal::inherit);
            })?;
        Ok(Self {
            group,
            guard,
            watchdog,
            control: Control::new(group, terminal),
            limit,
            deadline,
            verdict: None,
            leader_status: None,
            mention_leftovers_at: None,
        })
    }

    fn keep_deadline(&mut self) {
        if self.verdict.is_none() {
            self.extend_deadline();
        }
        // The watchdog does the same, if it is alive.
        if self.deadline.kill <= now() {
            self.group.signal(Signal::KILL);
        }
    }

    fn extend_deadline(&mut self) {
        // A guard that is lost early shows no time left, though its last promise still holds.
        let next = deadline_under(self.guard).at_latest(self.limit);
        if self.deadline.term < next.term {
            self.watchdog.feed(next);
        }
        // Judged after feeding: only if the old deadline is still ahead was the new one in time.
        if now() < self.deadline.term {
            self.deadline = std::cmp::max_by_key(self.deadline, next, |deadline| deadline.term);
        } else if self.deadline.term == self.limit {
            self.stop(exit::LOST, "--max-hold has run out");
        } else {
            self.stop(exit::LOST, "the lock is lost: its lease was not renewed in time");
        }
    }

    fn stop(&mut self, status: u8, reason: impl Display) {
        self.verdict = Some(status);
        self.deadline = self.deadline.at_latest(now());
        self.watchdog.feed(self.deadline);
        say(format_args!("{reason}; stopping the job"));
    }

    /// Hears from every child: the leader, the watchdog, and the orphans that we have adopted.
    fn reap(&mut self) {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            if Some(pid) == self.watchdog.pid() {
                self.on_watchdog(pid, status);
            } else if let Some(number) = status.stopping_signal() {
                if process::getpgid(Some(pid)) == Ok(self.group.0) {
                    self.control.on_stop(number);
                }
            } else if pid == self.group.0 {
                self.leader_status = Some(status);
                self.mention_leftovers_at = Some(now() + LONG_WAIT);
            }
        }
    }

    fn on_watchdog(&mut self, pid: Pid, status: WaitStatus) {
        if status.stopped() {
            let _ = process::kill_process(pid, Signal::CONT);
            return;
        }
        self.watchdog.mark_reaped();
        if self.verdict.is_none() && now() < self.deadline.term {
            self.group.deliver(Signal::TERM);
            self.stop(exit::SYSTEM, "the watchdog process has died");
        }
    }

    fn mention_leftovers(&mut self) {
        if self.mention_leftovers_at.take_if(|time| *time <= now()).is_some() {
            let group = self.group.0.as_raw_pid();
            say(format_args!("the command has exited; waiting for the rest of its group, {group}"));
        }
    }

    fn outcome(&mut self) -> Option<Outcome> {
        let status = self.leader_status.filter(|_| !self.group.is_alive())?;
        let owed_to = self.control.finish(status.signaled());
        Some(match (self.verdict, status.terminating_signal(), status.exit_status()) {
            (Some(verdict), ..) => Err(Exit::Status(verdict)),
            (None, Some(number), _) => Err(Exit::Signalled { number, owed_to }),
            (None, None, Some(code @ 1..)) => Err(Exit::Status(code as u8)),
            (None, None, _) => Ok(()),
        })
    }
}

impl<T> Drop for Job<'_, T> {
    fn drop(&mut self) {
        // Only a panic gets here with a live job, and it is about to drop the guard.
        if std::thread::panicking() {
            self.group.signal(Signal::KILL);
        }
        self.watchdog.dismiss();
    }
}

fn deadline_under<T>(guard: &Guard<T>) -> Deadline {
    // The clock is read first, so that a pause in between errs on the early side.
    Deadline::ahead_of(now() + guard.valid_for(), guard.lease())
}
