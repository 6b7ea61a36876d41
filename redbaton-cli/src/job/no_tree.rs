//! Stands in for the tree of descendants on systems where orphans cannot be followed.

use rustix::process::Signal;

use super::group::Group;

pub(super) enum Nested {
    Spare,
    Include,
}

#[derive(Default)]
pub(super) struct Tree {}

impl Tree {
    pub(super) fn is_inhabited() -> bool {
        false
    }

    pub(super) fn read(_: Nested, _: Option<Group>) -> Self {
        Self {}
    }

    pub(super) fn send(&self, signals: &[Signal], known: Option<Group>) {
        known.inspect(|group| signals.iter().for_each(|&signal| group.signal(signal)));
    }

    pub(super) fn tell_watchdogs(&self, _: &[Signal]) {}
}
