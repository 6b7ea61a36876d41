//! The descendants of this process, at one moment.

use std::collections::{HashMap, HashSet};

use rustix::io::Errno;
use rustix::process::{Signal, WaitId, WaitIdOptions, getpgrp, getpid, kill_process, waitid};

use super::group::Group;
use super::table::{self, Process};

/// What to do with the watchdog of a nested `run`, and with all that is below it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nested {
    Spare,
    Include,
}

#[derive(Default)]
pub(super) struct Tree {
    members: HashMap<Group, Vec<Process>>,
    /// The nested watchdogs that were spared.
    watchdogs: Vec<Process>,
    /// The groups of all other processes.
    foreign: HashSet<Group>,
}

impl Tree {
    /// Whether any descendant is left. No fork can hide one: its line leads to a child of ours,
    /// which stays in sight until we reap it.
    pub(super) fn is_inhabited() -> bool {
        let has_child = |id| {
            let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            !matches!(waitid(id, peek), Err(Errno::CHILD))
        };
        if has_child(WaitId::Pgid(Some(getpgrp()))) {
            return !Self::read(Nested::Include, None).members.is_empty();
        }
        has_child(WaitId::All)
    }

    /// Leaves out `hook`, and the children in our own group, which come from a shell that
    /// started them and then became `run`.
    pub(super) fn read(nested: Nested, hook: Option<Group>) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for process in table::read() {
            children.entry(process.parent).or_default().push(process);
        }
        let mut tree = Self::default();
        let spared = [Some(Group(getpgrp())), hook];
        let mut unvisited = children.remove(&Some(getpid())).unwrap_or_default();
        unvisited.retain(|child| !spared.contains(&Some(child.group)));
        while let Some(process) = unvisited.pop() {
            if process.is_watchdog && nested == Nested::Spare {
                tree.watchdogs.push(process);
            } else {
                unvisited.extend(children.remove(&Some(process.id)).unwrap_or_default());
                tree.members.entry(process.group).or_default().push(process);
            }
        }
        tree.foreign.extend(children.values().flatten().map(|process| process.group));
        tree.foreign.extend(spared.into_iter().flatten());
        tree
    }

    /// Signals each member once, and the group `known` even if `/proc` hides it.
    pub(super) fn send(&self, signals: &[Signal], known: Option<Group>) {
        let send_to = |group: Group| signals.iter().for_each(|&signal| group.signal(signal));
        known.into_iter().for_each(send_to);
        for (&group, members) in self.members.iter().filter(|(group, _)| known != Some(**group)) {
            if self.foreign.contains(&group) {
                send_to_each(members, signals);
            } else if members.iter().any(Process::is_unchanged) {
                // Unlike a list of ids, a group includes what has been forked since we looked.
                send_to(group);
            }
        }
    }

    pub(super) fn tell_watchdogs(&self, signals: &[Signal]) {
        send_to_each(&self.watchdogs, signals);
    }
}

fn send_to_each(processes: &[Process], signals: &[Signal]) {
    for process in processes.iter().filter(|process| process.is_unchanged()) {
        for &signal in signals {
            let _ = kill_process(process.id, signal);
        }
    }
}
