//! Faults that change no server's role. They strike at any time, also in the middle of a failover.

use std::time::Duration;

use fastrand::Rng;
use redbaton::Client;
use tokio::time::sleep;

use super::host::Host;
use super::node::Data;
use super::scenario::Scenario;
use super::world::Topology;
use super::{LEASE, pause, pick, up_to};
use crate::history::{Event, Harm};

const LONGEST_STEP: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug)]
enum Fault {
    Flush,
    RestartEmpty,
    RestartFromSnapshot,
    RestartReplica,
    ServerOutage,
    FirstReplica,
    SlowReplica,
    StallReplica,
    DropReplica,
    PartitionWitness,
    SentinelOutage,
    DirectClient,
    NewClient,
    Init,
    ClockForward,
    ClockBack,
    /// For the negative control.
    RestartWithoutGrace,
}

use Fault::*;

impl Scenario {
    pub(super) async fn trouble_servers(&self, mut rng: Rng, without_grace: bool) {
        let faults = if without_grace { vec![RestartWithoutGrace] } else { self.possible_faults() };
        let least = u8::from(self.topology == Topology::Single || without_grace);
        for _ in 0..rng.u8(least..3) {
            pause(&mut rng, LEASE * 2).await;
            self.inject(pick(&mut rng, &faults), &mut rng).await;
        }
    }

    /// Comes before all other faults, since a step forward is safe only while holders are connected
    /// and no grace runs.
    pub(super) async fn step_forward(&self, rng: &mut Rng) {
        pause(rng, LEASE * 2).await;
        self.inject(ClockForward, rng).await;
        if rng.bool() {
            self.inject(NewClient, rng).await;
        }
        sleep((LEASE + self.overlap) * 2).await;
    }

    fn possible_faults(&self) -> Vec<Fault> {
        let mut faults = vec![Flush, Init];
        faults.extend(if self.steps_back { [ClockBack; 3].as_slice() } else { &[NewClient] });
        if self.hides_servers {
            faults.extend([RestartEmpty, RestartFromSnapshot, ServerOutage]);
        }
        match self.topology {
            Topology::Single => faults.push(FirstReplica),
            _ => faults.extend([SlowReplica, StallReplica, DropReplica]),
        }
        match self.topology {
            Topology::Single | Topology::OneShard => {}
            Topology::Pair => faults.push(RestartReplica),
            Topology::Sentinel => faults.extend([RestartReplica, PartitionWitness, SentinelOutage]),
            _ => faults.extend([RestartReplica, PartitionWitness]),
        }
        if self.topology == Topology::Sentinel && !self.steps_back {
            faults.extend([DirectClient; 2]);
        }
        faults
    }

    async fn inject(&self, fault: Fault, rng: &mut Rng) {
        let shard = self.world().map.shards[rng.usize(..self.topology.shards())].clone();
        let (primary, replica) = (shard[0], rng.choice(&shard[1..]).copied().unwrap_or(shard[0]));
        self.journal.fault(fault);
        match fault {
            Flush | RestartEmpty | RestartFromSnapshot => self.lose_data(fault, primary, rng).await,
            RestartReplica => {
                self.journal.harm(Harm::DataLoss, || self.world().restart(replica, Data::new()));
            }
            ServerOutage => {
                let port = pick(rng, &[primary, primary, replica]);
                self.world().nodes[port].set_up(false);
                pause(rng, LEASE * 3 / 2).await;
                self.world().nodes[port].set_up(true);
            }
            FirstReplica => self.world().nodes[1].follow(primary),
            SlowReplica => self.world().nodes[replica].lag = up_to(rng, LEASE),
            StallReplica | DropReplica => {
                if let DropReplica = fault {
                    self.world().nodes[replica].hang_up();
                }
                self.world().nodes[replica].stalls += 1;
                pause(rng, LEASE * 4).await;
                self.world().nodes[replica].stalls -= 1;
            }
            PartitionWitness => {
                let port = rng.usize(self.world().witnesses());
                self.world().views[port].partitions += 1;
                pause(rng, LEASE * 6).await;
                self.world().views[port].partitions -= 1;
            }
            SentinelOutage => {
                let victims = self.world().sentinels[rng.usize(1..3)..].to_vec();
                victims.iter().for_each(|sentinel| sentinel.stop());
                pause(rng, LEASE * 2).await;
                victims.iter().for_each(|sentinel| sentinel.start());
            }
            DirectClient => {
                // With the bucket goes all that says which sort of client came first.
                if rng.bool() {
                    self.journal.fault(Flush);
                    self.lose_data(Flush, primary, rng).await;
                }
                self.was_mixed.set(true);
                // It would wait for ever on a demoted server, so it does not live to the end.
                let host = Host::new(&self.world(), primary, rng);
                let _process = self.start(&host, rng).await;
                pause(rng, LEASE * 8).await;
                host.cut_off();
            }
            NewClient => {
                let process = self.start(&self.add_host(rng), rng).await;
                self.latecomers.borrow_mut().extend(process);
            }
            Init => self.init(rng).await,
            ClockForward | ClockBack => self.step_clocks(fault, rng),
            RestartWithoutGrace => {
                self.journal.harm(Harm::DataLoss, || self.world().restart(primary, Data::new()));
                let host = self.add_host(rng);
                host.entry.delay(Duration::ZERO);
                let _ = Client::force_init(self.url(&host)).await;
            }
        }
    }

    async fn lose_data(&self, fault: Fault, port: usize, rng: &mut Rng) {
        let mut snapshot = Data::new();
        if let RestartFromSnapshot = fault {
            snapshot = self.world().nodes[port].data();
            pause(rng, LEASE * 3).await;
        }
        let from = self.journal.now();
        match fault {
            Flush => self.world().flush(port),
            _ => self.world().restart(port, snapshot),
        }
        let shard = self.world().map.shards.iter().find(|shard| shard.contains(&port)).cloned();
        for other in shard.into_iter().flatten().filter(|&other| other != port) {
            let node = &mut self.world().nodes[other];
            node.is_forgotten |= !(matches!(fault, Flush) && node.is_online());
        }
        let spread = async {
            self.settle().await;
            let (harm, until) = (Harm::DataLoss, self.journal.now());
            self.journal.record(Event::Harmed { from, until, harm });
        };
        // A deploy script is likeliest to run just after a restart.
        let deploy = async {
            if rng.u8(..3) == 0 {
                self.journal.fault(Init);
                self.init(rng).await;
            }
        };
        tokio::join!(spread, deploy);
    }

    /// It may find its server down, which is no fault of the library's.
    async fn init(&self, rng: &mut Rng) {
        let _ = Client::init(self.url(&self.add_host(rng))).await;
    }

    /// All servers step together, as they do when their source of time does.
    fn step_clocks(&self, fault: Fault, rng: &mut Rng) {
        let longest = pick(rng, &[LEASE / 4, LEASE * 2, LONGEST_STEP]);
        let (by, world) = (up_to(rng, longest), self.world());
        match fault {
            ClockForward => self.journal.harm(Harm::ClockForward, || {
                world.servers().for_each(|server| server.step_clock_forward(by));
            }),
            _ => self.journal.harm(Harm::ClockBack, || {
                world.servers().for_each(|server| server.step_clock_back(by));
            }),
        }
    }
}
