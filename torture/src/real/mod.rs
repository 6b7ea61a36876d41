//! Client processes on real servers, in rounds of faults that each end in an audit.

mod faults;
mod plain;
mod process;
mod recovery;
mod site;
mod squatter;
mod worker;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use parking_lot::Mutex;
use redbaton::Client;
use redbaton::blocking::Block;
use rig::Node;
use rustix::process::Signal;
use tempfile::NamedTempFile;

pub(crate) use self::faults::{Deck, Fault};
use self::faults::{Scene, linger};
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
/// Some races are open for half of this, which must be longer than a reconnection takes.
const OVERLAP: Duration = Duration::from_millis(300);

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

/// A new site and its clients.
pub(crate) struct Round {
    site: Site,
    control: Option<Control>,
    crowd: usize,
    auditor: Client,
}

impl Round {
    pub(crate) fn new(topology: Topology, control: Option<Control>, crowd: usize) -> Self {
        let site = Site::start(topology);
        let auditor =
            Client::force_init(with_settings(&site.url())).block().expect("cannot connect");
        Self { site, control, crowd, auditor }
    }

    /// Injects this many faults into the servers, and others into the clients meanwhile.
    pub(crate) fn play(self, deck: &mut Deck, faults: usize) -> Verdict {
        let file = NamedTempFile::with_prefix("redbaton-history-").expect("cannot create a file");
        let (journal, truce) = (Journal::append_to(file.path(), 0), Mutex::new(()));
        let mut clients = Node::USERS.map(|user| self.start_client(user, file.path()));
        let (servers_seed, next_seed) = (fastrand::u64(..), fastrand::u64(..));
        thread::scope(|scope| {
            let servers = scope.spawn(|| {
                fastrand::seed(servers_seed);
                self.harass_servers(deck, faults, &journal, &truce);
            });
            while !servers.is_finished() {
                thread::sleep(LEASE * 3);
                linger();
                let _no_truce = truce.lock();
                let victim = fastrand::usize(..clients.len());
                if fastrand::bool() {
                    journal.fault(ClientFault::KillClient);
                    clients[victim] = self.start_client(Node::USERS[victim], file.path());
                } else {
                    journal.fault(ClientFault::FreezeClient);
                    clients[victim].signal(Signal::STOP);
                    linger();
                    clients[victim].signal(Signal::CONT);
                }
            }
        });
        // How many numbers the loop drew depends on timing, which must not choose later faults.
        fastrand::seed(next_seed);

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

    fn harass_servers(&self, deck: &mut Deck, count: usize, journal: &Journal, truce: &Mutex<()>) {
        let mut left = count;
        while left > 0 {
            let mut faults = deck.deal();
            faults.truncate(left);
            left -= faults.len();
            thread::sleep(LEASE + OVERLAP);
            let primary = fastrand::choice(self.site.primaries()).expect("there is a primary");
            let running = &faults.len().into();
            Scene { site: &self.site, primary, journal, truce, running }.play(&faults);
        }
    }

    fn start_client(&self, user: &str, history: &Path) -> Process {
        Process::start([
            "worker".to_owned(),
            with_settings(&self.site.url_for(user)),
            history.display().to_string(),
            fastrand::u64(..).to_string(),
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
