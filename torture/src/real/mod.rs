//! Client processes on real servers, in rounds of faults that each end in an audit.

mod faults;
mod plain;
mod process;
mod recovery;
mod site;
mod worker;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use fastrand::Rng;
use redbaton::Client;
use redbaton::blocking::Block;
use rustix::process::Signal;
use tempfile::NamedTempFile;

use self::faults::{Fault, linger};
use self::process::Process;
pub(crate) use self::recovery::{Contender, measure};
use self::site::Site;
pub(crate) use self::site::Topology;
use self::worker::FAMILIES;
pub(crate) use self::worker::Worker;
use crate::checker::{Verdict, check};
use crate::history::{self, Journal};
use crate::workload::{PATIENCE, audit};

const LEASE: Duration = Duration::from_millis(400);
const OVERLAP: Duration = Duration::from_millis(200);
const CLIENTS: usize = 3;

/// A lock that must fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Control {
    /// `SET NX PX`.
    SetNx,
    /// redbaton, with its namespace set up again after each restart and so with no grace.
    NoGrace,
}

#[derive(Debug)]
enum ClientFault {
    KillClient,
    FreezeClient,
}

pub(crate) struct Run {
    site: Site,
    rng: Rng,
    control: Option<Control>,
    crowd: usize,
    auditor: Client,
    /// Faults are dealt like cards, so that even a short run has no repeats.
    deck: Vec<Fault>,
}

impl Run {
    pub(crate) fn new(
        topology: Topology,
        rng: Rng,
        control: Option<Control>,
        crowd: usize,
    ) -> Self {
        let site = Site::start(topology);
        let auditor =
            Client::force_init(with_settings(&site.url())).block().expect("cannot connect");
        Self { site, rng, control, crowd, auditor, deck: Vec::new() }
    }

    /// Injects this many faults into the servers, and others into the clients meanwhile.
    pub(crate) fn round(&mut self, faults: u64) -> Verdict {
        let file = NamedTempFile::with_prefix("redbaton-history-").expect("cannot create a file");
        let journal = Journal::append_to(file.path(), 0);
        let faults: Vec<_> = (0..faults).map(|_| self.deal()).collect();
        let (mut rng, mut server_rng) = (self.rng.fork(), self.rng.fork());
        let mut clients = [(); CLIENTS].map(|()| self.start_client(file.path(), &mut rng));
        thread::scope(|scope| {
            let servers = scope.spawn(|| {
                for fault in faults {
                    thread::sleep(LEASE + OVERLAP);
                    linger(&mut server_rng);
                    journal.fault(fault);
                    fault.inject(&self.site, &mut server_rng);
                }
            });
            while !servers.is_finished() {
                thread::sleep(LEASE * 3);
                linger(&mut rng);
                let victim = &mut clients[rng.usize(..CLIENTS)];
                if rng.bool() {
                    journal.fault(ClientFault::KillClient);
                    *victim = self.start_client(file.path(), &mut rng);
                } else {
                    journal.fault(ClientFault::FreezeClient);
                    victim.signal(Signal::STOP);
                    linger(&mut rng);
                    victim.signal(Signal::CONT);
                }
            }
        });

        clients.iter_mut().for_each(Process::prompt);
        if !clients.iter_mut().all(Process::hear) {
            journal.wrong("a client died");
        }
        (0..FAMILIES).for_each(|family| audit(&self.auditor, family, &journal).block());
        self.check_nothing_is_left(&journal);
        let mut verdict = check(&history::read(file.path()));
        if let (Some(first), None) = (verdict.violations.first_mut(), self.control) {
            let (_, path) = file.keep().expect("cannot keep the history");
            *first += &format!(" (history: {})", path.display());
        }
        verdict
    }

    fn deal(&mut self) -> Fault {
        if self.deck.is_empty() {
            self.deck = match self.control {
                Some(_) => vec![Fault::RestartWithoutGrace],
                None => Fault::possible_on(&self.site),
            };
        }
        self.deck.swap_remove(self.rng.usize(..self.deck.len()))
    }

    fn start_client(&self, history: &Path, rng: &mut Rng) -> Process {
        Process::start([
            "worker".to_owned(),
            with_settings(&self.site.url()),
            history.display().to_string(),
            rng.u64(..).to_string(),
            self.crowd.to_string(),
            (self.control == Some(Control::SetNx)).to_string(),
        ])
    }

    /// Waits for all locks (`L`) and tickets (`T`) to go from the buckets.
    fn check_nothing_is_left(&self, journal: &Journal) {
        let started = Instant::now();
        loop {
            let buckets = self.site.primaries().into_iter().flat_map(Site::buckets);
            let fields = buckets.flat_map(|(_, fields)| fields);
            let left: Vec<_> = fields.filter(|field| b"LT".contains(&field[0])).collect();
            if left.is_empty() {
                return;
            } else if started.elapsed() > PATIENCE {
                let left: Vec<_> =
                    left.iter().map(|field| field.escape_ascii().to_string()).collect();
                return journal.wrong(format!("these are left: {left:?}"));
            }
            // Latches outlive their users by design. For other names this only starts a sweep.
            for name in left.iter().filter_map(|field| field.strip_prefix(b"L")) {
                let _ = self.auditor.latch(name).delete().block();
            }
            thread::sleep(LEASE / 4);
        }
    }
}

fn with_settings(url: &str) -> String {
    format!("{url}?max_lease={LEASE:?}&failover_overlap={OVERLAP:?}")
}
