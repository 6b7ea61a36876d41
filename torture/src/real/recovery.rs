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
    let rows = |labels: &[&str], trial| print_ranges(&sites, rounds, labels, trial);
    rows(&["Holder killed just after its grant"], |site| vec![site.killed_holder()]);
    rows(&["Release, no waiter ahead"], |site| vec![site.release_past(0, Signal::KILL)]);
    rows(&["Release, 5 killed waiters ahead"], |site| vec![site.release_past(5, Signal::KILL)]);
    rows(&["Release, 5 frozen waiters ahead"], |site| vec![site.release_past(5, Signal::STOP)]);
    rows(&["Primary killed, from the promotion", "... from its announcement"], |site| {
        site.failover(kill, |node| node.start_again())
    });
    rows(&["Primary frozen, from the promotion", "... from its announcement"], |site| {
        site.failover(|node| node.freeze(), |node| node.thaw())
    });
    let cells: Vec<_> = sites.iter().map(|site| site.throughput(rounds * 4)).collect();
    println!("| Throughput, replicas frozen / running | {} |", cells.join(" | "));
}

/// Runs a trial, which returns one time for each label, on all sites side by side.
fn print_ranges(
    sites: &[Subject],
    rounds: usize,
    labels: &[&str],
    trial: fn(&Subject) -> Vec<Duration>,
) {
    let columns: Vec<Vec<_>> = thread::scope(|scope| {
        let start = |site| scope.spawn(move || (0..rounds).map(|_| trial(site)).collect());
        let running: Vec<_> = sites.iter().map(start).collect();
        running.into_iter().map(|trials| trials.join().expect("a trial failed")).collect()
    });
    for (row, label) in labels.iter().enumerate() {
        let range = |trials: &Vec<Vec<Duration>>| {
            let mut times: Vec<_> = trials.iter().map(|times| times[row]).collect();
            times.sort();
            format!("{:.3} to {:.3} s", times[0].as_secs_f64(), times[rounds - 1].as_secs_f64())
        };
        println!("| {label} | {} |", columns.iter().map(range).collect::<Vec<_>>().join(" | "));
    }
}

struct Subject {
    site: Site,
    client: Client,
}

impl Subject {
    fn new(topology: Topology) -> Self {
        let site = Site::start(topology);
        Self { client: Client::force_init(site.url()).block().expect("cannot connect"), site }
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

    /// A single server is restarted instead. Only Sentinels announce a promotion after the fact.
    fn failover(&self, fail: fn(&Node), mend: fn(&Node)) -> Vec<Duration> {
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
                (Site::Cluster(cluster), _) if cluster.shards() < 3 => cluster.takeover(primary),
                (_, Some(replica)) => rig::wait_until("it is promoted", || replica.is_primary()),
            }
            let promoted = Instant::now();
            if let Site::Sentinel(group) = &self.site {
                group.await_failover(primary);
            }
            let (announced, granted) = (Instant::now(), granted.join().expect("no grant"));
            vec![granted - promoted, granted - announced]
        });
        if self.site.partner_of(primary).is_some() {
            mend(primary);
        }
        self.site.settle();
        elapsed
    }

    /// Alternates short windows, so that other load on the machine affects both alike.
    fn throughput(&self, windows: usize) -> String {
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
