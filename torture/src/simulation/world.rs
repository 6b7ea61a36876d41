//! All the servers of one seed. Nothing runs by itself: whoever looks brings it up to date.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;
use parking_lot::Mutex;
use redbaton_memory::Server;

use super::cluster::Cluster;
use super::node::{Data, Hash, Node};
use super::resp::Reply;
use super::{pick, sentinel};

/// Any fixed time will do, so that tokens and periods are the same in every run.
const START: Duration = Duration::from_secs(1_800_000_000);
const SENTINELS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Topology {
    Single,
    /// A primary and a replica behind one address
    Pair,
    Sentinel,
    OneShard,
    TwoShards,
    ThreeShards,
}

impl Topology {
    /// A cluster's 64 buckets make its seeds several times as costly as the others.
    pub(super) fn choose(rng: &mut Rng) -> Self {
        match rng.u8(..100) {
            0..42 => Self::Single,
            42..84 => Self::Pair,
            84..97 => Self::Sentinel,
            97 => Self::OneShard,
            98 => Self::TwoShards,
            _ => Self::ThreeShards,
        }
    }

    pub(super) fn shards(self) -> usize {
        match self {
            Self::TwoShards => 2,
            Self::ThreeShards => 3,
            _ => 1,
        }
    }

    pub(super) fn is_cluster(self) -> bool {
        matches!(self, Self::OneShard | Self::TwoShards | Self::ThreeShards)
    }
}

/// Who serves what. Servers are known by their ports: the nodes' come first, then the Sentinels'.
#[derive(Clone, Default)]
pub(super) struct Map {
    pub(super) epoch: u32,
    /// The nodes of each shard, with the primary first.
    pub(super) shards: Vec<Vec<usize>>,
    /// Slots that have left their first shard, and where they are.
    pub(super) moved: BTreeMap<u16, usize>,
}

/// What one Sentinel or cluster node believes.
pub(super) struct View {
    pub(super) map: Map,
    /// How many faults keep it from learning.
    pub(super) partitions: u32,
}

pub(super) struct World {
    pub(super) nodes: Vec<Node>,
    pub(super) sentinels: Vec<Server>,
    pub(super) map: Map,
    /// By port. Only those of Sentinels and cluster nodes are ever shown.
    pub(super) views: Vec<View>,
    pub(super) cluster: Option<Cluster>,
}

impl World {
    pub(super) fn start(topology: Topology, rng: &mut Rng) -> Arc<Mutex<Self>> {
        // Forks share a clock and a supply of client ids, and no client takes them to be new.
        let origin = Server::new();
        origin.set_time(START + Duration::from_millis(rng.u64(..10_000)));
        let (size, spares, sentinels) = match topology {
            Topology::Single => (1, 1, 0),
            Topology::Pair => (2, 1, 0),
            Topology::Sentinel => (pick(rng, &[2, 2, 3]), 0, SENTINELS),
            _ => (2, 0, 0),
        };
        let shards = (0..topology.shards()).map(|shard| (shard * size..).take(size).collect());
        let map = Map { shards: shards.collect(), ..Map::default() };
        let members = size * topology.shards();
        let node = |port| {
            let primary = (port < members && port % size > 0).then_some(port - port % size);
            Node::new(origin.fork(), primary, rng.fork())
        };
        let nodes: Vec<_> = (0..members + spares).map(node).collect();
        let view = |_| View { map: map.clone(), partitions: 0 };
        let world = Arc::new(Mutex::new(Self {
            views: (0..nodes.len() + sentinels).map(view).collect(),
            sentinels: (0..sentinels).map(|_| origin.fork()).collect(),
            cluster: topology.is_cluster().then(|| Cluster::new(nodes.len())),
            nodes,
            map,
        }));
        for (port, server) in world.lock().servers().enumerate() {
            let world = Arc::downgrade(&world);
            server.intercept(move |connection, command| match world.upgrade() {
                Some(world) => world.lock().answer(port, connection, command),
                None => Reply::new(),
            });
        }
        world
    }

    /// In order of port.
    pub(super) fn servers(&self) -> impl Iterator<Item = &Server> {
        self.nodes.iter().map(|node| &node.server).chain(&self.sentinels)
    }

    /// The ports of those whom clients ask for the primary.
    pub(super) fn witnesses(&self) -> Range<usize> {
        if self.cluster.is_some() {
            0..self.nodes.len()
        } else {
            self.nodes.len()..self.views.len()
        }
    }

    pub(super) fn primary(&self, shard: usize) -> usize {
        self.map.shards[shard][0]
    }

    pub(super) fn replicas(&self, primary: usize) -> impl Iterator<Item = (usize, &Node)> {
        self.nodes.iter().enumerate().filter(move |(_, node)| node.primary == Some(primary))
    }

    pub(super) fn catch_up(&mut self) {
        for port in 0..self.nodes.len() {
            if let Some(primary) = self.nodes[port].primary {
                let pair = self.nodes.get_disjoint_mut([port, primary]);
                let [replica, primary] = pair.expect("no node follows itself");
                replica.catch_up(primary);
            }
        }
    }

    /// Writes on a primary, and so in time on its replicas.
    pub(super) fn write(&mut self, port: usize, key: &[u8], hash: Option<Hash>) {
        self.nodes[port].set_hash(key, hash.clone());
        self.nodes[port].count_write();
        for replica in self.nodes.iter_mut().filter(|node| node.primary == Some(port)) {
            replica.send(key, hash.clone());
        }
    }

    pub(super) fn flush(&mut self, port: usize) {
        self.nodes[port].data().keys().for_each(|key| self.write(port, key, None));
        self.nodes[port].server.flush();
    }

    pub(super) fn restart(&mut self, port: usize, snapshot: Data) {
        self.nodes[port].restart(snapshot);
        self.nodes.iter_mut().filter(|node| node.primary == Some(port)).for_each(Node::hang_up);
        self.forget_migration(port);
    }

    /// A node's part in a migration is neither replicated nor kept.
    pub(super) fn forget_migration(&mut self, port: usize) {
        if let Some(cluster) = &mut self.cluster {
            cluster.parts[port] = None;
        }
    }

    fn answer(&mut self, port: usize, connection: u64, command: &[Vec<u8>]) -> Reply {
        self.catch_up();
        let words: Vec<_> = command.iter().map(Vec::as_slice).collect();
        if port >= self.nodes.len() {
            return sentinel::answer(self, port, &words);
        }
        let key = match words[..] {
            [b"EVALSHA", _, _, key, ..] => Some(key),
            [b"DEL" | b"EXISTS" | [b'H', b'G' | b'M' | b'L', ..], key, ..] => Some(key),
            _ => None,
        };
        let node = &self.nodes[port];
        let before = key.and_then(|key| node.hash(key));
        if let Some(cluster) = &mut self.cluster {
            let is_missing = key.is_some() && before.is_none();
            let key = if let [b"SSUBSCRIBE", channel] = words[..] { Some(channel) } else { key };
            let map = &self.views[port].map;
            if let Some(reply) = cluster.answer(map, (port, connection), &words, key, is_missing) {
                return reply;
            }
        }
        if let [b"EVALSHA" | b"INFO", ..] = words[..] {
            node.report(self.replicas(port));
        }
        let reply = node.server.execute(connection, command);
        if let Some(key) = key {
            let after = node.hash(key);
            if before.as_ref().map(Arc::as_ptr) != after.as_ref().map(Arc::as_ptr) {
                self.write(port, key, after);
            }
        }
        reply
    }
}
