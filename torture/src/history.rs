//! What clients believed and when, one event to a line.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// Nanoseconds on a clock that all processes share.
pub(crate) type Time = u64;

/// A part of a lock. Shares conflict when their weights add up to more than the capacity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) name: String,
    pub(crate) weight: u64,
    pub(crate) capacity: u64,
}

/// What a fault does that voids some promises. A mere failover is none of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Harm {
    /// A flush, an eviction, or the restart of a server that had data.
    DataLoss,
    ClockForward,
    ClockBack,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// Recorded after a grant. The token is 0 if there is none, or if an earlier hold had it.
    Granted {
        hold: u64,
        at: Time,
        until: Time,
        token: u64,
        share: Share,
    },
    /// The guard has said that no conflicting grant comes before `until`.
    Promised {
        hold: u64,
        until: Time,
    },
    /// Recorded before a release.
    Released {
        hold: u64,
        at: Time,
    },
    Fault {
        at: Time,
        name: String,
    },
    /// The harm was done at some time in this span.
    Harmed {
        from: Time,
        until: Time,
        harm: Harm,
    },
    /// A violation that takes no history to see.
    Wrong(String),
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Granted { hold, at, until, token, share: Share { name, weight, capacity } } => {
                write!(f, "granted {hold} {at} {until} {token} {name} {weight} {capacity}")
            }
            Self::Promised { hold, until } => write!(f, "promised {hold} {until}"),
            Self::Released { hold, at } => write!(f, "released {hold} {at}"),
            Self::Fault { at, name } => write!(f, "fault {at} {name}"),
            Self::Harmed { from, until, harm } => write!(f, "harmed {from} {until} {harm:?}"),
            Self::Wrong(what) => write!(f, "wrong {}", what.replace('\n', " ")),
        }
    }
}

impl Event {
    fn parse(line: &str) -> Option<Self> {
        let words: Vec<_> = line.split(' ').collect();
        let number = |index: usize| words.get(index)?.parse().ok();
        Some(match words[..] {
            ["granted", _, _, _, _, name, _, _] => Self::Granted {
                hold: number(1)?,
                at: number(2)?,
                until: number(3)?,
                token: number(4)?,
                share: Share { name: name.to_owned(), weight: number(6)?, capacity: number(7)? },
            },
            ["promised", _, _] => Self::Promised { hold: number(1)?, until: number(2)? },
            ["released", _, _] => Self::Released { hold: number(1)?, at: number(2)? },
            ["fault", _, name] => Self::Fault { at: number(1)?, name: name.to_owned() },
            ["harmed", _, _, harm] => Self::Harmed {
                from: number(1)?,
                until: number(2)?,
                harm: [Harm::DataLoss, Harm::ClockForward, Harm::ClockBack]
                    .into_iter()
                    .find(|known| format!("{known:?}") == harm)?,
            },
            ["wrong", ref what @ ..] => Self::Wrong(what.join(" ")),
            _ => return None,
        })
    }
}

/// Where events go.
#[derive(Clone)]
pub(crate) struct Journal(Arc<Mutex<Inner>>);

struct Inner {
    medium: Medium,
    last_id: u64,
}

enum Medium {
    /// Unbuffered and shared between processes, so that a kill loses nothing.
    File(File),
    Virtual {
        events: Vec<Event>,
        start: Instant,
        last: Time,
    },
}

impl Journal {
    /// `writer` tells this journal's holds from those of others on the same file.
    pub(crate) fn append_to(path: &Path, writer: u32) -> Self {
        let file = File::options().append(true).create(true).open(path);
        let medium = Medium::File(file.expect("cannot open the history"));
        Self(Arc::new(Mutex::new(Inner { medium, last_id: u64::from(writer) << 32 })))
    }

    pub(crate) fn in_virtual_time() -> Self {
        let medium = Medium::Virtual { events: Vec::new(), start: Instant::now(), last: 0 };
        Self(Arc::new(Mutex::new(Inner { medium, last_id: 0 })))
    }

    pub(crate) fn now(&self) -> Time {
        match &mut self.0.lock().medium {
            Medium::File(_) => {
                nanos(clock_gettime(ClockId::Monotonic).try_into().expect("it is after boot"))
            }
            // Much happens in one virtual instant, and the checker needs its order.
            Medium::Virtual { start, last, .. } => {
                *last = nanos(start.elapsed()).max(*last + 1);
                *last
            }
        }
    }

    pub(crate) fn next_id(&self) -> u64 {
        let mut inner = self.0.lock();
        inner.last_id += 1;
        inner.last_id
    }

    pub(crate) fn record(&self, event: Event) {
        match &mut self.0.lock().medium {
            Medium::File(file) => {
                file.write_all(format!("\n{event}.").as_bytes()).expect("cannot write the history");
            }
            Medium::Virtual { events, .. } => events.push(event),
        }
    }

    pub(crate) fn fault(&self, fault: impl fmt::Debug) {
        self.record(Event::Fault { at: self.now(), name: format!("{fault:?}") });
    }

    /// Runs `fault`, and records that it does `harm` at some time while it runs.
    ///
    /// It must last until the harm has reached every server that it will, as a flush reaches the
    /// replicas. A failover between servers whose clocks differ is a step too.
    pub(crate) fn harm<T>(&self, harm: Harm, fault: impl FnOnce() -> T) -> T {
        let from = self.now();
        let output = fault();
        self.record(Event::Harmed { from, until: self.now(), harm });
        output
    }

    pub(crate) fn wrong(&self, what: impl Into<String>) {
        self.record(Event::Wrong(what.into()));
    }

    /// The events of a journal in virtual time.
    pub(crate) fn take(&self) -> Vec<Event> {
        match &mut self.0.lock().medium {
            Medium::Virtual { events, .. } => std::mem::take(events),
            Medium::File(_) => unreachable!("a file is read by its path"),
        }
    }
}

/// A line without its full stop was being written when its process was killed.
pub(crate) fn read(path: &Path) -> Vec<Event> {
    let text = fs::read_to_string(path).expect("cannot read the history");
    let whole = text.lines().filter_map(|line| line.strip_suffix('.'));
    whole.map(|line| Event::parse(line).unwrap_or_else(|| panic!("bad event: {line}"))).collect()
}

pub(crate) fn nanos(duration: Duration) -> Time {
    duration.as_nanos() as Time
}
