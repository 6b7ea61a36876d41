//! The real client and the real Lua on `memory://`, in virtual time, under faults from a seed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use redbaton::Client;
use redbaton::memory::{Route, Server};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::history::{Event, Harm, Journal};
use crate::workload::{PATIENCE, Task, audit};

const LEASE: Duration = Duration::from_millis(400);
const CLIENTS: usize = 3;
/// The layout, the stamp, the clock, the access, the losses, the replicas and the auditor's session.
const IDLE_FIELDS: usize = 7;

#[derive(Clone, Copy, Debug)]
enum ClientFault {
    Cut,
    LateRequests,
    RequestsAfterReconnect,
    LateReplies,
    LostReplies,
    Partition,
    Outage,
    Latency,
    KillClient,
}

#[derive(Clone, Copy, Debug)]
enum ServerFault {
    Flush,
    RestartEmpty,
    ServerOutage,
    StaleFailover,
    RestartWithoutGrace,
}

struct Simulation {
    journal: Journal,
    routes: Vec<Route>,
    overlap: Duration,
}

/// Returns the history of one seed, which is the same every time.
pub(crate) fn run(seed: u64, without_grace: bool) -> Vec<Event> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("cannot start a runtime").block_on(simulate(Rng::with_seed(seed), without_grace))
}

async fn simulate(mut rng: Rng, without_grace: bool) -> Vec<Event> {
    let mut server = Server::new();
    let routes = (0..=CLIENTS).map(|_| server.route()).collect();
    let overlap = Duration::from_millis(rng.u64(100..=400));
    let simulation = Simulation { journal: Journal::in_virtual_time(), routes, overlap };
    let (journal, stop) = (&simulation.journal, Arc::new(AtomicBool::new(false)));
    let mut clients = Vec::new();
    for route in &simulation.routes {
        clients.push(
            Client::connect(simulation.url(&route.url())).await.expect("nothing is wrong yet"),
        );
    }

    let processes = clients.iter().zip(&simulation.routes).take(CLIENTS).map(|(client, route)| {
        let mut tasks = JoinSet::new();
        for _ in 0..rng.u8(1..=3) {
            let (client, journal, stop) = (client.clone(), journal.clone(), Arc::clone(&stop));
            let (rng, lingers) = (rng.fork(), rng.u8(..4) > 0);
            tasks
                .spawn(Task { client, journal, rng, family: 0, lease: LEASE, lingers, stop }.run());
        }
        simulation.trouble_client(route, tasks, rng.fork())
    });
    let processes = join_all(processes.collect::<Vec<_>>());
    let (survivors, ()) =
        tokio::join!(processes, simulation.trouble_server(&mut server, &mut rng, without_grace));

    stop.store(true, Ordering::Relaxed);
    if timeout(PATIENCE, join_all(survivors.into_iter().map(JoinSet::join_all))).await.is_err() {
        journal.wrong("a waiter never finished");
    }
    let auditor = &clients[CLIENTS];
    audit(auditor, 0, journal).await;
    // Latches are remembered for an hour, and any request starts a sweep.
    sleep(Duration::from_secs(4000)).await;
    let _ = auditor.latch("none").remaining().await;
    sleep(LEASE).await;
    match server.fields("redbaton:{0}") {
        ..=IDLE_FIELDS => {}
        fields => journal.wrong(format!("{fields} fields are left, not {IDLE_FIELDS}")),
    }
    from_first_token(journal.take())
}

impl Simulation {
    /// Returns the client's tasks, unless it was killed.
    async fn trouble_client(&self, route: &Route, tasks: JoinSet<()>, mut rng: Rng) -> JoinSet<()> {
        use ClientFault::*;
        let faults = [
            Cut,
            LateRequests,
            RequestsAfterReconnect,
            LateReplies,
            LostReplies,
            Partition,
            Outage,
            Latency,
            KillClient,
        ];
        route.delay(Duration::from_millis(rng.u64(..3)));
        for _ in 0..rng.u8(..4) {
            pause(&mut rng, LEASE).await;
            let fault = faults[rng.usize(..faults.len())];
            self.journal.fault(fault);
            match fault {
                Cut => route.cut(),
                LateRequests | RequestsAfterReconnect => route.hold_requests(),
                LateReplies | LostReplies => route.hold_replies(),
                Partition => {
                    route.hold_requests();
                    route.hold_replies();
                }
                Outage => route.refuse(true),
                Latency => route.delay(Duration::from_millis(rng.u64(..30))),
                KillClient => {
                    route.refuse(true);
                    return JoinSet::new();
                }
            }
            pause(&mut rng, LEASE * 3 / 2).await;
            if let RequestsAfterReconnect | LostReplies = fault {
                route.cut();
                pause(&mut rng, LEASE / 2).await;
            }
            route.refuse(false);
            route.resume();
        }
        tasks
    }

    async fn trouble_server(&self, server: &mut Server, rng: &mut Rng, without_grace: bool) {
        use ServerFault::*;
        let faults = [Flush, RestartEmpty, ServerOutage, StaleFailover, StaleFailover];
        for _ in 0..rng.u8(1..3) {
            pause(rng, LEASE * 3).await;
            let fault =
                if without_grace { RestartWithoutGrace } else { faults[rng.usize(..faults.len())] };
            self.journal.fault(fault);
            match fault {
                Flush => self.journal.harm(Harm::DataLoss, || server.flush()),
                RestartEmpty => self.journal.harm(Harm::DataLoss, || server.restart()),
                ServerOutage => {
                    server.stop();
                    pause(rng, LEASE * 3 / 2).await;
                    server.start();
                }
                StaleFailover => *server = self.fail_over(server, rng).await,
                RestartWithoutGrace => {
                    server.restart();
                    Client::force_init(self.url(&server.url())).await.expect("the server is up");
                }
            }
        }
        pause(rng, LEASE * 3).await;
    }

    /// Some clients go on using the old primary, for no longer than `failover_overlap`.
    async fn fail_over(&self, old: &Server, rng: &mut Rng) -> Server {
        let new = old.fork();
        pause(rng, LEASE * 3 / 2).await;
        for route in &self.routes {
            route.point_at(&new);
            if rng.bool() {
                route.cut();
            }
        }
        pause(rng, self.overlap).await;
        old.stop();
        new
    }

    fn url(&self, base: &str) -> String {
        format!("{base}?max_lease={LEASE:?}&failover_overlap={:?}", self.overlap)
    }
}

/// Tokens count from the wall clock's time at the start, which no seed can fix.
fn from_first_token(mut history: Vec<Event>) -> Vec<Event> {
    let tokens = history.iter_mut().filter_map(|event| match event {
        Event::Granted { token: token @ 1.., .. } => Some(token),
        _ => None,
    });
    let tokens: Vec<_> = tokens.collect();
    let first = tokens.iter().map(|token| **token).min().unwrap_or_default();
    tokens.into_iter().for_each(|token| *token -= first - 1);
    history
}

async fn pause(rng: &mut Rng, longest: Duration) {
    sleep(Duration::from_millis(rng.u64(..=longest.as_millis() as u64))).await;
}
