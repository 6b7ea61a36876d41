//! The time from a fault to the next grant, at default settings.

use std::time::{Duration, Instant};
use std::{io, thread};

use clap::Args;
use futures_util::FutureExt;
use futures_util::future::join_all;
use redbaton::blocking::Block;
use redbaton::{Client, Guard, Result};
use rig::Node;
use rustix::process::Signal;

use super::faults::kill;
use super::process::Process;
use super::site::{Site, Topology};

const LIMIT: Duration = Duration::from_secs(120);
/// How many waiters are killed or frozen at once.
const WAITERS: usize = 5;
const WINDOW: Duration = Duration::from_millis(250);

/// A process that holds or waits for a mutex, says when the server knows, and stays.
#[derive(Args)]
pub(crate) struct Contender {
    url: String,
    name: String,
}

impl Contender {
    pub(crate) fn run(self) {
        let client = Client::connect(&self.url).block().expect("cannot connect");
        let _place = queue(&client, &self.name);
        println!("queued");
        io::stdin().lines().count();
    }
}

/// Prints a table with the range of each measurement over `rounds`.
pub(crate) fn measure(topologies: &[Topology], rounds: usize) {
    let sites: Vec<_> = topologies.iter().map(|&topology| Subject::new(topology)).collect();
    let header: Vec<_> = topologies.iter().map(Topology::to_string).collect();
    println!("| | {} |\n|---|{}", header.join(" | "), "---|".repeat(header.len()));
    let row = |label: &str, cells: Vec<String>| println!("| {label} | {} |", cells.join(" | "));
    let timed = |label: &str, trial: fn(&Subject) -> Duration| {
        let range = |site| {
            let mut times: Vec<_> = (0..rounds).map(|_| trial(site).as_secs_f64()).collect();
            times.sort_by(f64::total_cmp);
            format!("{:.3} to {:.3} s", times[0], times[rounds - 1])
        };
        let cells = thread::scope(|scope| {
            let trials: Vec<_> =
                sites.iter().map(|site| scope.spawn(move || range(site))).collect();
            trials.into_iter().map(|trial| trial.join().expect("the trial failed")).collect()
        });
        row(label, cells);
    };
    timed("Holder killed just after its grant", Subject::killed_holder);
    timed("Release, no waiter ahead", |site| site.release_past(0, Signal::KILL));
    timed("Release, 5 killed waiters ahead", |site| site.release_past(WAITERS, Signal::KILL));
    timed("Release, 5 frozen waiters ahead", |site| site.release_past(WAITERS, Signal::STOP));
    timed("Promotion after a kill (single: restart)", |site| {
        site.failover(kill, |node| node.start_again())
    });
    timed("Promotion after a freeze (single: restart)", |site| {
        site.failover(|node| node.freeze(), |node| node.thaw())
    });
    let throughput = |site: &Subject| site.throughput_with_frozen_replicas(rounds * 4);
    row("Throughput, replicas frozen / running", sites.iter().map(throughput).collect());
}

struct Subject {
    site: Site,
    client: Client,
}

impl Subject {
    fn new(topology: Topology) -> Self {
        let site = Site::start(topology);
        Self { client: Client::init(site.url()).block().expect("cannot connect"), site }
    }

    fn contender(&self) -> Process {
        let mut process = Process::start(["contender", &self.site.url(), "lock"]);
        assert!(process.hear(), "a contender died");
        process
    }

    fn lock(&self, name: &str) -> Guard {
        self.client.mutex(name).lock().timeout(LIMIT).block().expect("no grant")
    }

    fn killed_holder(&self) -> Duration {
        let holder = self.contender();
        let wait = queue(&self.client, "lock");
        time(|| drop(holder), wait)
    }

    fn release_past(&self, waiters: usize, signal: Signal) -> Duration {
        let guard = self.lock("lock");
        let ahead: Vec<_> = (0..waiters).map(|_| self.contender()).collect();
        let last = Client::connect(self.site.url()).block().expect("cannot connect");
        let wait = queue(&last, "lock");
        ahead.iter().for_each(|waiter| waiter.signal(signal));
        // Time for the server to see the sockets of the dead close.
        thread::sleep(Duration::from_millis(100));
        time(|| drop(guard), wait)
    }

    fn failover(&self, fail: fn(&Node), mend: fn(&Node)) -> Duration {
        let guard = self.lock("lock");
        let has_it = |node: &&Node| {
            Site::buckets(node).iter().any(|(_, fields)| fields.contains(&b"Llock".to_vec()))
        };
        let primary = self.site.primaries().into_iter().find(has_it).expect("it is somewhere");
        guard.unlock().block().expect("nothing is wrong yet");
        fail(primary);
        let elapsed = thread::scope(|scope| {
            let granted = scope.spawn(|| (self.lock("lock"), Instant::now()).1);
            match (&self.site, self.site.partner_of(primary)) {
                (_, None) => primary.restart(),
                (Site::Pair(pair), _) => pair.failover(),
                (_, Some(replica)) => rig::wait_until("it is promoted", || replica.is_primary()),
            }
            let promoted = Instant::now();
            granted.join().expect("no grant") - promoted
        });
        if self.site.partner_of(primary).is_some() {
            mend(primary);
        }
        self.site.settle();
        elapsed
    }

    /// Alternates short windows, so that other load on the machine affects both alike.
    fn throughput_with_frozen_replicas(&self, windows: usize) -> String {
        let primaries = self.site.primaries().into_iter();
        let replicas: Vec<_> = primaries.filter_map(|node| self.site.partner_of(node)).collect();
        if replicas.is_empty() {
            return "no replica".to_owned();
        }
        let (mut frozen, mut running) = (0, 0);
        for _ in 0..windows {
            replicas.iter().for_each(|replica| replica.freeze());
            frozen += self.cycles();
            replicas.iter().for_each(|replica| replica.thaw());
            thread::sleep(WINDOW);
            running += self.cycles();
        }
        let rate = |cycles: u32| f64::from(cycles) / WINDOW.as_secs_f64() / windows as f64;
        format!("{:.0} / {:.0} per s", rate(frozen), rate(running))
    }

    /// How often 64 tasks lock and unlock names of their own in one window.
    fn cycles(&self) -> u32 {
        let started = Instant::now();
        let task = async |name: u8| {
            let (mutex, mut cycles) = (self.client.mutex([name]), 0);
            while started.elapsed() < WINDOW {
                mutex.lock().await.expect("no grant").unlock().await.expect("no release");
                cycles += 1;
            }
            cycles
        };
        join_all((0..64).map(task)).block().into_iter().sum()
    }
}

/// Asks for a mutex, and returns once the server has granted or queued the request.
fn queue(client: &Client, name: &str) -> impl Future<Output = Result<Guard>> + use<> {
    let mutex = client.mutex(name);
    let wait = mutex.lock().timeout(LIMIT).into_future();
    let mut wait = Box::pin(futures_util::future::maybe_done(wait));
    (&mut wait).now_or_never();
    mutex.try_lock().block().expect_err("the request before it has the lock or waits for it");
    async move {
        (&mut wait).await;
        wait.as_mut().take_output().expect("it is done")
    }
}

fn time(fault: impl FnOnce(), wait: impl Future<Output = Result<Guard>>) -> Duration {
    let started = Instant::now();
    fault();
    let guard = wait.block().expect("no grant");
    let elapsed = started.elapsed();
    guard.unlock().block().expect("no release");
    elapsed
}
