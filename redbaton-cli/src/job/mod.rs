//! Runs a command as a job that never outlives its guard.
//!
//! The wrapper keeps moving a deadline forward, and the [`watchdog`] enforces it. To stop the job,
//! for whatever reason, the wrapper gives it a last deadline.

mod channel;
mod control;
mod deadline;
mod group;
mod hook;
mod keeper;
mod members;
mod message;
mod spawn;
#[cfg(target_os = "linux")]
mod table;
pub(crate) mod terminal;
#[cfg_attr(not(target_os = "linux"), path = "no_tree.rs")]
mod tree;
pub(crate) mod watchdog;

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::Duration;

use redbaton::Guard;
use rustix::process::{Pid, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use crate::exit::{self, Exit, Outcome};
use crate::signals::{Signals, Target};
use crate::stderr::{LONG_WAIT, say};
use control::Control;
use deadline::{Deadline, TICK, now};
use group::Group;
use keeper::Keeper;
pub(crate) use message::Plan;
use message::{Ending, Order, Report, Start};
use watchdog::{State, Watchdog};

/// Runs the plan's command, and returns when every process of the job is dead.
pub(crate) async fn supervise<T>(
    plan: Plan,
    guard: &Guard<T>,
    max_hold: Option<Duration>,
    watchdog: &mut Watchdog,
    signals: &mut Signals,
) -> Outcome {
    signals.catch(&control::SIGNALS)?;
    let mut children = signal(SignalKind::child())?;
    let mut job = Job::start(plan, guard, max_hold, watchdog)?;
    let tick = (guard.lease() / 20).min(TICK);
    loop {
        tokio::select! {
            signal = signals.next(), if job.forked => job.on_signal(signal),
            loss = guard.lost(), if job.verdict.is_none() => {
                job.stop(exit::LOST, format_args!("the lock is lost: {loss}"));
            }
            () = job.watchdog.channel.changed() => {}
            _ = children.recv() => {}
            () = sleep(tick) => {}
        }
        let any_left = job.catch_up();
        job.keep_deadline();
        job.tend_terminal();
        if !any_left {
            return job.outcome();
        }
        job.mention_leftovers();
    }
}

struct Job<'a, T> {
    plan: Plan,
    guard: &'a Guard<T>,
    watchdog: &'a mut Watchdog,
    /// Takes the place of a watchdog that has died.
    keeper: Option<Keeper>,
    control: Control,
    /// When `--max-hold` ends.
    limit: Duration,
    deadline: Deadline,
    forked: bool,
    /// Our own exit status, once we have begun to stop the job.
    verdict: Option<u8>,
    /// The keeper has said that it is stopping the job.
    stopping: bool,
    /// When a watchdog that has not said so counts as frozen.
    frozen_at: Duration,
    /// How the command ended, or why it never began.
    ending: Option<io::Result<Ending>>,
    mention_leftovers_at: Option<Duration>,
}

impl<'a, T> Job<'a, T> {
    fn start(
        plan: Plan,
        guard: &'a Guard<T>,
        max_hold: Option<Duration>,
        watchdog: &'a mut Watchdog,
    ) -> Outcome<Self> {
        members::adopt_orphans()?;
        let deadline = deadline_under(guard);
        let by = deadline.term;
        let limit = max_hold.map_or(Duration::MAX, |max_hold| now().saturating_add(max_hold));
        let deadline = deadline.at_latest(limit);
        let control = Control::new();
        let start = Start { by, deadline, take_terminal: control.promise_terminal() };
        watchdog.channel.send_long(&(&plan, start)).map_err(|error| {
            Exit::failed(exit::SYSTEM, format_args!("cannot reach the watchdog process: {error}"))
        })?;
        Ok(Self {
            plan,
            guard,
            watchdog,
            keeper: None,
            control,
            limit,
            deadline,
            forked: false,
            verdict: None,
            stopping: false,
            frozen_at: Duration::MAX,
            ending: None,
            mention_leftovers_at: None,
        })
    }

    fn on_signal(&mut self, signal: Signal) {
        if self.control.on_signal(signal) {
            self.order(Order::Signal(signal.as_raw()));
        }
    }

    fn order(&mut self, order: Order) {
        match &mut self.keeper {
            Some(keeper) => keeper.obey(order),
            None => self.watchdog.channel.send(&order),
        }
    }

    /// Hears what has become of the job, and returns whether anything is left of it.
    fn catch_up(&mut self) -> bool {
        // Checked first, so that no report of a watchdog that has ended is left unread.
        let state = self.watchdog.check();
        while let Some(report) = self.watchdog.channel.receive() {
            self.on_report(report);
        }
        // A command that is being started keeps the channel open until it has said who it is.
        if state == State::Died && self.watchdog.channel.is_closed() && self.keeper.is_none() {
            self.take_over();
        }
        let Some(keeper) = &mut self.keeper else { return state != State::Finished };
        let any_left = keeper.step();
        keeper.take_reports().into_iter().for_each(|report| self.on_report(report));
        any_left
    }

    fn on_report(&mut self, report: Report) {
        match report {
            Report::Forked(id) => {
                self.forked = true;
                self.control.job = Pid::from_raw(id).map(Group);
            }
            Report::NotStarted(errno) => {
                self.ending = Some(Err(io::Error::from_raw_os_error(errno)));
            }
            Report::Suspended(number) => self.control.on_stop(number),
            Report::Ended(ending) => {
                self.ending = Some(Ok(ending));
                self.mention_leftovers_at = Some(now() + LONG_WAIT);
            }
            Report::Stopping => self.stopping = true,
            Report::HookFailed => say("--on-loss failed"),
            Report::HookOverran => say("--on-loss did not end within the lease, and was killed"),
        }
    }

    fn take_over(&mut self) {
        if self.verdict.is_none() && now() < self.deadline.term {
            self.stop(exit::SYSTEM, "the watchdog process has died");
        }
        self.keeper = Some(Keeper::new(&self.plan, self.control.job, self.deadline));
    }

    fn keep_deadline(&mut self) {
        if self.verdict.is_none() {
            self.extend_deadline();
        }
        if !self.stopping && self.frozen_at <= now() {
            self.watchdog.signal(Signal::KILL);
        }
    }

    fn extend_deadline(&mut self) {
        // A guard that is lost early shows no time left, though its last promise still holds.
        let next = deadline_under(self.guard).at_latest(self.limit);
        if self.deadline.end < next.end {
            self.order(Order::Deadline(next));
        }
        // Judged after feeding: only if the old deadline is still ahead was the new one in time.
        if now() < self.deadline.term && !self.stopping {
            self.deadline = std::cmp::max_by_key(self.deadline, next, |deadline| deadline.end);
        } else if self.deadline.term == self.limit {
            self.stop(exit::LOST, "--max-hold has run out");
        } else {
            self.stop(exit::LOST, "the lock is lost: its lease was not renewed in time");
        }
    }

    fn stop(&mut self, status: u8, reason: impl Display) {
        self.verdict = Some(status);
        self.deadline = self.deadline.at_latest(now());
        self.frozen_at = now() + self.deadline.notice() / 2;
        self.order(Order::Deadline(self.deadline));
        say(format_args!("{reason}; stopping the job"));
    }

    fn tend_terminal(&mut self) {
        self.control.offer_terminal();
        let Some(ending) = &self.ending else { return };
        let signal = match ending {
            Ok(Ending::Signal(number)) => Some(*number),
            _ => None,
        };
        if self.control.inherit_terminal(signal.is_some())
            && signal == Some(Signal::INT.as_raw())
            && matches!(self.control.owed_to(), Target::Group)
        {
            // Ctrl-C reached only the command's group.
            self.order(Order::Signal(Signal::INT.as_raw()));
        }
    }

    fn mention_leftovers(&mut self) {
        let is_due = self.mention_leftovers_at.take_if(|time| *time <= now()).is_some();
        if is_due && self.verdict.is_none() {
            say("the command has exited; waiting for the processes that it left");
        }
    }

    fn outcome(&mut self) -> Outcome {
        match (self.verdict, self.ending.take()) {
            (_, Some(Err(error))) => Err(self.not_started(&error)),
            (Some(verdict), _) => Err(Exit::Status(verdict)),
            (None, Some(Ok(Ending::Status(0)))) => Ok(()),
            (None, Some(Ok(Ending::Status(status)))) => Err(Exit::Status(status)),
            (None, Some(Ok(Ending::Signal(number)))) => {
                Err(Exit::Signalled { number, owed_to: self.control.owed_to() })
            }
            (None, None) => Err(Exit::failed(exit::SYSTEM, "the command's status was lost")),
        }
    }

    fn not_started(&self, error: &io::Error) -> Exit {
        let (status, cause) = match error.kind() {
            ErrorKind::TimedOut => (exit::LOST, "the lease is about to run out".to_owned()),
            ErrorKind::NotFound => (exit::NOT_FOUND, error.to_string()),
            _ => (exit::NOT_EXECUTABLE, error.to_string()),
        };
        Exit::failed(status, format_args!("cannot run {:?}: {cause}", self.plan.command[0]))
    }
}

impl<T> Drop for Job<'_, T> {
    fn drop(&mut self) {
        // Only a panic gets here with a live job, and it is about to drop the guard.
        if std::thread::panicking() {
            self.watchdog.abandon();
            if let Some(keeper) = &mut self.keeper {
                keeper.abandon();
                keeper.step();
            }
        }
    }
}

fn deadline_under<T>(guard: &Guard<T>) -> Deadline {
    // The clock is read first, so that a pause in between errs on the early side.
    Deadline::ahead_of(now() + guard.valid_for(), guard.lease())
}
