//! Keeps a job's deadlines, as the parent of the command and of its orphans.
//!
//! The watchdog does this, and the wrapper if the watchdog dies.

use std::mem;
use std::process::Command;
use std::time::Duration;

use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use super::deadline::{Deadline, TICK, now};
use super::group::Group;
use super::hook::Hook;
use super::members::Members;
use super::message::{Ending, Order, Plan, Report};

pub(super) struct Keeper {
    /// `None` once reaped, when its id may be reused.
    leader: Option<Pid>,
    members: Members,
    deadline: Deadline,
    /// The `--on-loss` command, until it is started.
    on_loss: Option<Command>,
    hook: Option<Hook>,
    stopping: bool,
    abandoned: bool,
    reports: Vec<Report>,
}

impl Keeper {
    /// `group` is the command's, unless that is known to be empty.
    pub(super) fn new(plan: &Plan, group: Option<Group>, deadline: Deadline) -> Self {
        Self {
            leader: group.map(|group| group.0),
            members: Members::new(group, plan.group_only),
            deadline,
            on_loss: plan.hook(),
            hook: None,
            stopping: false,
            abandoned: false,
            reports: Vec::new(),
        }
    }

    pub(super) fn obey(&mut self, order: Order) {
        match order {
            Order::Deadline(deadline) if !self.stopping => self.deadline = deadline,
            Order::Deadline(_) => {}
            Order::Signal(number) => {
                if let Some(signal) = Signal::from_named_raw(number) {
                    self.members.deliver(signal, self.hook_group());
                }
            }
        }
    }

    /// Has the job killed at once, without TERM: whatever killed the wrapper may be an enclosing
    /// `run`, whose own lease is nearly over.
    pub(super) fn abandon(&mut self) {
        self.abandoned = true;
    }

    /// Does what is due, and returns whether anything is left of the job or its hook.
    pub(super) fn step(&mut self) -> bool {
        self.reap();
        self.hook.take_if(|hook| !hook.group.is_alive());
        if !self.members.any_left() && self.hook.is_none() {
            return false;
        }
        let now = now();
        let begins = (self.abandoned || self.deadline.term <= now)
            && !mem::replace(&mut self.stopping, true);
        if self.deadline.kill <= now {
            self.members.kill_all(self.hook_group());
        } else if self.abandoned {
            self.members.kill(self.hook_group());
        } else if begins {
            self.members.terminate(self.hook_group());
        }
        if begins {
            self.start_hook();
            self.reports.push(Report::Stopping);
        }
        if self.hook.as_mut().is_some_and(Hook::kill_if_due) {
            self.reports.push(Report::HookOverran);
        }
        true
    }

    /// How long the next step can wait, unless a child or an order comes first.
    pub(super) fn rest(&self) -> Duration {
        let next = if self.stopping { self.deadline.kill } else { self.deadline.term };
        let times = [Some(next), self.hook.as_ref().and_then(Hook::kill_at)];
        let now = now();
        let rests = times.into_iter().flatten().filter_map(|time| time.checked_sub(now));
        rests.fold(TICK.min(self.deadline.notice() / 4), Duration::min)
    }

    pub(super) fn take_reports(&mut self) -> Vec<Report> {
        mem::take(&mut self.reports)
    }

    pub(super) fn start_hook(&mut self) {
        match self.on_loss.take().map(|command| Hook::start(command, self.deadline)) {
            Some(Ok(hook)) => self.hook = Some(hook),
            Some(Err(_)) => self.reports.push(Report::HookFailed),
            None => {}
        }
    }

    fn hook_group(&self) -> Option<Group> {
        self.hook.as_ref().map(|hook| hook.group)
    }

    fn reap(&mut self) {
        let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
        while let Ok(Some((pid, status))) = process::wait(options) {
            let report = self.on_child(pid, status);
            self.reports.extend(report);
        }
    }

    fn on_child(&mut self, pid: Pid, status: WaitStatus) -> Option<Report> {
        if let Some(number) = status.stopping_signal() {
            let group = Group(process::getpgid(Some(pid)).ok()?);
            return (self.members.group() == Some(group)).then_some(Report::Suspended(number));
        }
        let ending = match status.terminating_signal() {
            Some(number) => Ending::Signal(number),
            None => Ending::Status(status.exit_status()? as u8),
        };
        if self.leader.take_if(|leader| *leader == pid).is_some() {
            return Some(Report::Ended(ending));
        }
        let hook = self.hook.as_ref().filter(|hook| hook.group.0 == pid)?;
        (ending != Ending::Status(0) && hook.kill_at().is_some()).then_some(Report::HookFailed)
    }
}
