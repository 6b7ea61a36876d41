//! The course of one seed: clients start, faults strike side by side, and what is left is audited.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::{Mutex, MutexGuard};
use redbaton::Client;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::host::Host;
use super::world::{Topology, World};
use super::{LEASE, pause, pick};
use crate::history::{Event, Journal};
use crate::workload::{PATIENCE, Task, audit};

const CLIENTS: usize = 3;

pub(super) struct Scenario {
    pub(super) topology: Topology,
    pub(super) journal: Journal,
    pub(super) overlap: Duration,
    /// Whether a client can lose sight of one server and not of another. In a cluster of one shard,
    /// a deposed primary must then stop within the overlap.
    pub(super) hides_servers: bool,
    /// Whether clocks step back. No client starts to lock after that: had the data gone too, it
    /// could not know how high tokens had been.
    pub(super) steps_back: bool,
    /// Whether some client went round the Sentinels.
    pub(super) was_mixed: Cell<bool>,
    /// Those that have the topology's usual URL.
    pub(super) hosts: RefCell<Vec<Host>>,
    /// Where that URL leads, if there are no witnesses.
    pub(super) addressee: Cell<usize>,
    /// The clients that started in the midst of the faults.
    pub(super) latecomers: RefCell<Vec<Process>>,
    world: Arc<Mutex<World>>,
    stop: Arc<AtomicBool>,
}

pub(super) struct Process {
    /// It outlives the tasks, so that whatever it goes on renewing by mistake is found.
    _client: Client,
    tasks: JoinSet<()>,
}

pub(super) async fn play(topology: Topology, mut rng: Rng, without_grace: bool) -> Vec<Event> {
    let scenario = Scenario {
        topology,
        journal: Journal::in_virtual_time(),
        overlap: Duration::from_millis(rng.u64(150..=400)),
        hides_servers: topology != Topology::OneShard || rng.bool(),
        steps_back: rng.u8(..4) == 0,
        was_mixed: false.into(),
        hosts: RefCell::default(),
        addressee: 0.into(),
        world: World::start(topology, &mut rng),
        latecomers: RefCell::default(),
        stop: Arc::default(),
    };
    scenario.settle().await;
    // Some servers are young, and some are older than any grace.
    sleep(pick(&mut rng, &[Duration::ZERO, PATIENCE * 2])).await;
    let ready = Client::force_init(scenario.url(&scenario.add_host(&mut rng))).await;
    drop(ready.expect("nothing is wrong yet"));

    let mut processes = scenario.suffer(&mut rng, without_grace).await;
    scenario.stop.store(true, Ordering::Relaxed);
    processes.extend(scenario.latecomers.take());
    let tasks = processes.iter_mut().map(|process| std::mem::take(&mut process.tasks).join_all());
    if timeout(PATIENCE, join_all(tasks)).await.is_err() {
        scenario.journal.wrong("a waiter never finished");
    }
    let url = scenario.url(&scenario.add_host(&mut rng));
    if scenario.was_mixed.get() {
        // After a failover, the Sentinels' clients are refused until an operator does this.
        Client::force_init(&url).await.expect("all is well again");
    }
    audit(&Client::connect(&url).await.expect("all is well again"), 0, &scenario.journal).await;
    drop(processes);
    scenario.check_nothing_is_left(&url).await;
    scenario.journal.take()
}

impl Scenario {
    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.world.lock();
        world.catch_up();
        world
    }

    pub(super) async fn until(&self, condition: impl Fn(&World) -> bool) {
        while !condition(&self.world()) {
            sleep(LEASE / 8).await;
        }
    }

    /// Waits until every replica follows its primary.
    pub(super) async fn settle(&self) {
        self.until(|world| {
            world.nodes.iter().all(|node| node.primary.is_none() || node.is_online())
        })
        .await;
    }

    pub(super) fn url(&self, host: &Host) -> String {
        format!("{}?max_lease={LEASE:?}&failover_overlap={:?}", host.entry.url(), self.overlap)
    }

    /// Returns a new host that has the topology's usual URL.
    pub(super) fn add_host(&self, rng: &mut Rng) -> Host {
        let world = self.world();
        let port = rng.choice(world.witnesses()).unwrap_or(self.addressee.get());
        let host = Host::new(&world, port, rng);
        self.hosts.borrow_mut().push(host.clone());
        host
    }

    /// Starts a client, unless it finds its server down.
    pub(super) async fn start(&self, host: &Host, rng: &mut Rng) -> Option<Process> {
        let client = Client::connect(self.url(host)).await.ok()?;
        let mut tasks = JoinSet::new();
        for _ in 0..pick(rng, &[1, 1, 1, 2, 3]) {
            let (client, journal) = (client.clone(), self.journal.clone());
            let (stop, lingers, rng) = (Arc::clone(&self.stop), rng.u8(..4) > 0, rng.fork());
            tasks
                .spawn(Task { client, journal, rng, family: 0, lease: LEASE, lingers, stop }.run());
        }
        Some(Process { _client: client, tasks })
    }

    /// Returns the clients that survive.
    async fn suffer(&self, rng: &mut Rng, without_grace: bool) -> Vec<Process> {
        let mut lives = Vec::new();
        for _ in 0..CLIENTS {
            let host = self.add_host(rng);
            let process = self.start(&host, rng).await.expect("nothing is wrong yet");
            let rng = rng.fork();
            lives.push(async move {
                host.trouble(&self.journal, self.hides_servers, rng).await.then_some(process)
            });
        }
        if rng.u8(..8) == 0 {
            self.step_forward(rng).await;
        }
        let (survivors, (), ()) = tokio::join!(
            join_all(lives),
            self.change_roles(rng.fork()),
            self.trouble_servers(rng.fork(), without_grace),
        );
        // Long enough for a successor to grant what it has forgotten.
        sleep(LEASE + self.overlap).await;
        pause(rng, LEASE).await;
        survivors.into_iter().flatten().collect()
    }

    /// Any request sweeps its bucket. Only a bucket's own fields begin with a small letter.
    async fn check_nothing_is_left(&self, url: &str) {
        let buckets = || {
            let world = self.world();
            let primaries = world.map.shards.iter().map(|shard| &world.nodes[shard[0]]);
            primaries.flat_map(|node| node.data().into_values()).collect::<Vec<_>>()
        };
        // Latches are remembered for an hour.
        sleep(Duration::from_secs(4000)).await;
        let (before, sweeper) = (buckets(), Client::connect(url).await.expect("all is well"));
        // The first sweep goes on from where the last stopped, which may be a clean last page.
        for _ in 0..2 {
            let fields = before.iter().flat_map(|hash| hash.keys());
            for name in fields.filter_map(|field| field.strip_prefix(b"L")).chain([&b"none"[..]]) {
                let _ = sweeper.latch(name).remaining().await;
            }
            sleep(LEASE).await;
        }
        for hash in buckets().iter().filter(|hash| !before.contains(hash)) {
            let left = hash.keys().filter(|field| !field[0].is_ascii_lowercase());
            let left: Vec<_> = left.map(|field| field.escape_ascii().to_string()).collect();
            if !matches!(&left[..], [session] if session.starts_with('S')) {
                self.journal.wrong(format!("more than a session is left: {left:?}"));
            }
        }
    }
}
