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

/// A grant of a periodic job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) name: String,
    pub(crate) asked: Time,
    pub(crate) granted: Time,
    /// Its period lasts at least until then.
    pub(crate) spent_until: Time,
    pub(crate) may_have_run: bool,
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
    /// The token that `tokens()` gave for this name, where it is not that of `token()`.
    NameToken {
        hold: u64,
        token: u64,
    },
    /// The guard has said that no conflicting grant comes before `until`.
    Promised {
        hold: u64,
        until: Time,
    },
    /// The hold lasts until `until` without renewal, by a request that was made at `asked`.
    Detached {
        hold: u64,
        asked: Time,
        until: Time,
    },
    /// Recorded before a release.
    Released {
        hold: u64,
        at: Time,
    },
    Ran(Run),
    /// Recorded after a latch was created, which may have been used before.
    LatchCreated {
        latch: u64,
        count: u64,
    },
    /// Recorded before a participant's first attempt to arrive.
    Arriving {
        latch: u64,
    },
    LatchDone {
        latch: u64,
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
            Self::NameToken { hold, token } => write!(f, "token {hold} {token}"),
            Self::Detached { hold, asked, until } => write!(f, "detached {hold} {asked} {until}"),
            Self::Ran(Run { name, asked, granted, spent_until, may_have_run }) => {
                write!(f, "ran {name} {asked} {granted} {spent_until} {may_have_run}")
            }
            Self::LatchCreated { latch, count } => write!(f, "created {latch} {count}"),
            Self::Arriving { latch } => write!(f, "arriving {latch}"),
            Self::LatchDone { latch } => write!(f, "done {latch}"),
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
            ["token", _, _] => Self::NameToken { hold: number(1)?, token: number(2)? },
            ["detached", _, _, _] => {
                Self::Detached { hold: number(1)?, asked: number(2)?, until: number(3)? }
            }
            ["ran", name, _, _, _, may_have_run] => Self::Ran(Run {
                name: name.to_owned(),
                asked: number(2)?,
                granted: number(3)?,
                spent_until: number(4)?,
                may_have_run: may_have_run.parse().ok()?,
            }),
            ["created", _, _] => Self::LatchCreated { latch: number(1)?, count: number(2)? },
            ["arriving", _] => Self::Arriving { latch: number(1)? },
            ["done", _] => Self::LatchDone { latch: number(1)? },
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_event_reads_back_as_it_was_written() {
        let lines = [
            "granted 1 2 3 4 name 5 6",
            "token 1 2",
            "promised 1 2",
            "detached 1 2 3",
            "released 1 2",
            "ran name 1 2 3 true",
            "created 1 2",
            "arriving 1",
            "done 1",
            "fault 1 Flush",
            "harmed 1 2 ClockBack",
            "wrong in some way",
        ];
        for line in lines {
            assert_eq!(Event::parse(line).map(|event| event.to_string()).as_deref(), Some(line));
        }
    }
}
