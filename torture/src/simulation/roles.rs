//! Failovers and migrations, one at a time, and the slow spread of their news.

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::cluster::{Part, shard_of, slot_of};
use super::host::Host;
use super::node::Hash;
use super::scenario::Scenario;
use super::world::{Topology, World};
use super::{LEASE, pause, pick, up_to};
use crate::history::Harm;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    /// The old primary steps down as its successor steps up.
    OrderedFailover,
    FailoverAfterKill,
    /// The old primary goes on answering for a while.
    FailoverAfterIsolation,
    /// The old primary is replaced by a new machine, and answers on its old sockets for ever.
    MoveAddress,
    /// A failover is undone, perhaps before the old primary has caught up.
    FlipRoles,
    Reshard,
    ReshardLosingSource,
    ReshardLosingTarget,
}

use Fault::*;

impl Scenario {
    pub(super) async fn change_roles(&self, mut rng: Rng) {
        let rng = &mut rng;
        let mut faults = vec![OrderedFailover, FailoverAfterKill, FlipRoles];
        faults.extend([FailoverAfterIsolation; 2]);
        match self.topology {
            Topology::Single => return,
            Topology::Pair => faults.push(MoveAddress),
            Topology::Sentinel | Topology::OneShard => {}
            _ => faults.extend([Reshard, ReshardLosingSource, ReshardLosingTarget].repeat(2)),
        }
        for _ in 0..pick(rng, &[1, 1, 1, 2]) {
            pause(rng, LEASE * 2).await;
            let (fault, shard) = (pick(rng, &faults), rng.usize(..self.topology.shards()));
            self.journal.fault(fault);
            match fault {
                Reshard | ReshardLosingSource | ReshardLosingTarget => {
                    self.reshard(fault, rng).await;
                }
                FlipRoles => {
                    let first = pick(rng, &[OrderedFailover, FailoverAfterIsolation]);
                    let old = self.world().primary(shard);
                    self.fail_over(first, shard, rng).await;
                    pause(rng, LEASE * 2).await;
                    self.until(|world| world.nodes[old].has_data).await;
                    self.hand_over(OrderedFailover, shard, old, rng).await;
                }
                _ => self.fail_over(fault, shard, rng).await,
            }
            // There is one spare machine.
            faults.retain(|&other| other != MoveAddress || fault != MoveAddress);
        }
    }

    async fn fail_over(&self, fault: Fault, shard: usize, rng: &mut Rng) {
        let new = self.choose_successor(shard, rng).await;
        self.hand_over(fault, shard, new, rng).await;
    }

    /// Returns a replica, which may have missed the latest writes.
    async fn choose_successor(&self, shard: usize, rng: &mut Rng) -> usize {
        let new = pick(rng, &self.world().map.shards[shard][1..]);
        if rng.bool() {
            self.world().nodes[new].stalls += 1;
            pause(rng, LEASE * 3 / 2).await;
            // What the partition held back is lost with the connection.
            let mut world = self.world();
            world.nodes[new].hang_up();
            world.nodes[new].stalls -= 1;
            if world.nodes[new].has_data {
                return new;
            }
        }
        self.until(|world| world.nodes[new].has_data).await;
        new
    }

    async fn hand_over(&self, fault: Fault, shard: usize, new: usize, rng: &mut Rng) {
        let (old, descends) = self.promote(shard, new);
        if fault == FailoverAfterKill {
            self.world().nodes[old].set_up(false);
        }
        let lingering = match fault {
            OrderedFailover => Duration::ZERO,
            // Only the replica can tell clients, so they must see it and know it for the heir.
            _ if self.topology == Topology::OneShard && (self.hides_servers || !descends) => {
                up_to(rng, self.overlap)
            }
            _ => up_to(rng, LEASE * 5),
        };
        let mut other_rng = rng.fork();
        let demotion = async {
            if fault == MoveAddress {
                return self.replace_with_spare(old, new);
            } else if fault != OrderedFailover {
                sleep(lingering).await;
            }
            self.demote(old, new);
            if fault == FailoverAfterKill {
                self.world().nodes[old].set_up(true);
            }
        };
        tokio::join!(demotion, self.spread_news(Some(old), &mut other_rng));
    }

    /// Returns the old primary, and whether the new one had its history.
    fn promote(&self, shard: usize, new: usize) -> (usize, bool) {
        let world = &mut *self.world();
        // Nothing could know to wait for it, so what it lacks is part of the earlier loss.
        if std::mem::take(&mut world.nodes[new].is_forgotten) {
            self.journal.harm(Harm::DataLoss, || ());
        }
        let old = world.primary(shard);
        let descends = world.nodes[new].history.id == world.nodes[old].history.id;
        world.nodes[new].promote();
        world.map.epoch += 1;
        world.map.shards[shard].sort_by_key(|&port| port != new);
        world.views[new].map = world.map.clone();
        (old, descends)
    }

    fn demote(&self, old: usize, new: usize) {
        let world = &mut *self.world();
        let others: Vec<_> = world.replicas(old).map(|(port, _)| port).collect();
        others.into_iter().chain([old]).for_each(|port| world.nodes[port].follow(new));
        world.views[old].map = world.map.clone();
        world.forget_migration(old);
        if self.topology == Topology::Sentinel {
            // Sentinels close the connections of a server whose role they change.
            let node = &mut world.nodes[old];
            node.server.stop();
            node.set_up(node.is_up);
        }
    }

    fn replace_with_spare(&self, old: usize, new: usize) {
        let world = &mut *self.world();
        let spare = world.nodes.len() - 1;
        world.nodes[spare].follow(new);
        world.nodes[spare].has_data = false;
        world.map.shards[0].retain(|&port| port != old);
        world.map.shards[0].push(spare);
    }

    /// Tells every witness but `deaf` the map, each in its own time, or moves the address.
    async fn spread_news(&self, deaf: Option<usize>, rng: &mut Rng) {
        if self.topology == Topology::Pair {
            return self.move_address(rng).await;
        }
        let witnesses = self.world().witnesses().filter(|&port| Some(port) != deaf);
        let learn = |port: usize| {
            let longest = pick(rng, &[LEASE / 8, LEASE / 8, LEASE * 3]);
            let delay = up_to(rng, longest);
            async move {
                sleep(delay).await;
                self.until(|world| world.views[port].partitions == 0).await;
                self.tell(port);
            }
        };
        join_all(witnesses.map(learn)).await;
    }

    fn tell(&self, port: usize) {
        let world = &mut *self.world();
        world.views[port].map = world.map.clone();
    }

    /// Hosts see the move at slightly different times, and some lose their connections by it.
    async fn move_address(&self, rng: &mut Rng) {
        let new = self.world().primary(0);
        let server = self.world().nodes[new].server.clone();
        self.addressee.set(new);
        let hosts = self.hosts.borrow().clone();
        join_all(hosts.iter().map(|host| {
            let (delay, cuts, server) = (up_to(rng, self.overlap / 4), rng.u8(..3) == 0, &server);
            async move {
                sleep(delay).await;
                host.entry.point_at(server);
                if cuts {
                    host.reconnect();
                }
            }
        }))
        .await;
    }

    async fn reshard(&self, fault: Fault, rng: &mut Rng) {
        let Some(key) = busy_bucket(&self.world(), rng) else { return };
        let (slot, shards) = (slot_of(&key), self.topology.shards());
        let source = shard_of(&self.world().map, slot);
        let target = (source + rng.usize(1..shards)) % shards;
        let mut other_rng = rng.fork();
        let mut migrate = async || {
            self.begin_migration(slot, source, target);
            pause(&mut other_rng, LEASE).await;
            self.move_key(&key, source, target);
            pause(&mut other_rng, LEASE * 3).await;
        };
        migrate().await;
        if fault != Reshard {
            let shard = if fault == ReshardLosingSource { source } else { target };
            let new = self.choose_successor(shard, rng).await;
            let (old, _) = self.promote(shard, new);
            // The one copy of the bucket may be on a node that the cluster no longer points to.
            if self.world().nodes[new].hash(&key).is_none() {
                self.journal.harm(Harm::DataLoss, || ());
            }
            self.spread_news(Some(old), rng).await;
            // The operator takes the migration up again, while the old node knows of nothing.
            migrate().await;
            self.hosts.borrow().iter().filter(|_| rng.bool()).for_each(Host::reconnect);
            pause(rng, LEASE * 5).await;
            self.demote(old, new);
        }
        self.move_key(&key, source, target);
        self.finish_migration(slot, source, target, rng).await;
    }

    fn begin_migration(&self, slot: u16, source: usize, target: usize) {
        let world = &mut *self.world();
        let (from, to) = (world.primary(source), world.primary(target));
        let parts = &mut world.cluster.as_mut().expect("only a cluster has slots").parts;
        parts[to] = Some(Part::Importing { slot });
        parts[from] = Some(Part::Migrating { slot, to });
    }

    /// `MIGRATE` with `REPLACE`. A restart may have undone the preparations, so it repeats them.
    fn move_key(&self, key: &[u8], source: usize, target: usize) {
        self.begin_migration(slot_of(key), source, target);
        let world = &mut *self.world();
        let (from, to) = (world.primary(source), world.primary(target));
        if let Some(hash) = world.nodes[from].hash(key) {
            world.write(to, key, Some(hash));
            world.write(from, key, None);
        }
    }

    /// `CLUSTER SETSLOT NODE`, on the target and then on the source.
    async fn finish_migration(&self, slot: u16, source: usize, target: usize, rng: &mut Rng) {
        self.world().map.moved.insert(slot, target);
        for shard in [target, source] {
            let port = self.world().primary(shard);
            self.tell(port);
            self.world().forget_migration(port);
            pause(rng, LEASE / 8).await;
        }
        self.spread_news(None, rng).await;
    }
}

/// Prefers a bucket in which some lock is held just now, and most often the one that all want.
fn busy_bucket(world: &World, rng: &mut Rng) -> Option<Vec<u8>> {
    let buckets = world.map.shards.iter().flat_map(|shard| world.nodes[shard[0]].data());
    let wanted = pick(rng, &["L0-mutex", "L0-mutex", "L0-rwlock", "L0-vault", "L0-job", "Llatch"]);
    let count = |hash: &Hash, prefix: &str| {
        hash.keys().filter(|field| field.starts_with(prefix.as_bytes())).count()
    };
    buckets.max_by_key(|(_, hash)| (count(hash, wanted), count(hash, "L0-"))).map(|(key, _)| key)
}
