//! The table of who shares what with whom.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{fmt, thread};

use crate::actor::Actor;
use crate::peer::Program::{self, RedisPy, Redisson3, Redisson4, Rust};
use crate::site::Site;

/// The kinds that exclude each other: Rust's, then Redisson's.
const CONFLICTS: [(&str, &str); 9] = [
    ("rlock", "rlock"),
    ("fair", "fair"),
    ("fenced", "fenced"),
    ("write", "write"),
    ("write", "read"),
    ("read", "write"),
    ("semaphore", "semaphore"),
    ("expirable", "expirable"),
    ("multi", "multi"),
];

#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) program: Program,
    pub(crate) kind: &'static str,
}

/// Two programs that meet on a fresh name.
#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) site: Site,
    pub(crate) first: Side,
    pub(crate) second: Side,
    pub(crate) name: String,
}

impl Case {
    /// Rust comes first.
    pub(crate) fn new(
        site: &Site,
        ours: &'static str,
        other: Program,
        theirs: &'static str,
    ) -> Self {
        let (first, second) =
            (Side { program: Rust, kind: ours }, Side { program: other, kind: theirs });
        Self { site: site.clone(), first, second, name: fresh_name() }
    }

    /// Both versions of Redisson.
    pub(crate) fn redisson(site: &Site, ours: &'static str, theirs: &'static str) -> [Self; 2] {
        [Redisson4, Redisson3].map(|program| Self::new(site, ours, program, theirs))
    }

    /// Every kind of lock, against every client that has it.
    pub(crate) fn locks(site: &Site) -> Vec<Self> {
        let plain = [Redisson4, RedisPy].map(|program| Self::new(site, "plain", program, "plain"));
        let redisson =
            CONFLICTS.iter().flat_map(|(ours, theirs)| Self::redisson(site, ours, theirs));
        redisson.chain(plain).collect()
    }

    pub(crate) fn reversed(self) -> Self {
        Self { first: self.second, second: self.first, name: fresh_name(), ..self }
    }

    pub(crate) fn both_ways(self) -> [Self; 2] {
        [self.clone().reversed(), self]
    }

    pub(crate) fn actor(&self, side: Side, lease: Duration) -> Actor {
        Actor::start(side.program.shared(), &self.site, lease, side.kind, &self.name)
    }

    /// An actor for each side. A semaphore is given one permit, so that it poses as a lock.
    pub(crate) fn actors(&self, lease: Duration) -> [Actor; 2] {
        let actors = [self.first, self.second].map(|side| self.actor(side, lease));
        if self.is_semaphore() {
            actors[0].run("create");
        }
        actors
    }

    pub(crate) fn is_semaphore(&self) -> bool {
        matches!(self.first.kind, "semaphore" | "expirable")
    }

    pub(crate) fn is_leased(&self) -> bool {
        self.first.kind != "semaphore"
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, second] =
            [self.first, self.second].map(|side| format!("{:?} {}", side.program, side.kind));
        write!(f, "{}: {first}, then {second}, on {}", self.site.topology, self.name)
    }
}

fn fresh_name() -> String {
    static NAMES: AtomicU32 = AtomicU32::new(0);
    format!("name-{}", NAMES.fetch_add(1, Ordering::Relaxed))
}

/// Checks the cases at once, on threads whose names say which one failed.
pub(crate) fn check(cases: impl IntoIterator<Item = Case>, check: impl Fn(&Case) + Sync) {
    let cases: Vec<_> = cases.into_iter().collect();
    assert!(!cases.is_empty());
    thread::scope(|scope| {
        for case in &cases {
            let thread = thread::Builder::new().name(case.to_string());
            thread.spawn_scoped(scope, || check(case)).unwrap();
        }
    });
}

/// Checks each kind against both Redissons, on every site and in both directions.
pub(crate) fn check_redisson(kinds: &[&'static str], check_one: impl Fn(&Case) + Sync) {
    for site in Site::all() {
        let cases = kinds.iter().flat_map(|kind| Case::redisson(&site, kind, kind));
        check(cases.flat_map(Case::both_ways), &check_one);
    }
}
