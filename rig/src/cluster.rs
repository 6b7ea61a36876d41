//! A cluster whose primaries each have a replica.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use redis::{FromRedisValue, Value};

use crate::bus::Bus;
use crate::port::Port;
use crate::{Migration, Node, wait_until};

const SLOTS: usize = 16384;

/// Shards of two nodes. Its methods need every node to be running, unless they say otherwise.
#[derive(Debug)]
pub struct Cluster {
    /// The first half start as primaries, in order of slot, and the rest as their replicas.
    pub nodes: Vec<Node>,
    buses: Vec<Bus>,
}

impl Cluster {
    /// Starts three shards, which replace a primary once it has been silent for five seconds.
    pub fn start() -> Self {
        Self::detecting_in(Duration::from_secs(5))
    }

    /// Starts three shards with this `cluster-node-timeout`.
    pub fn detecting_in(node_timeout: Duration) -> Self {
        Self::with_shards(3, node_timeout)
    }

    /// With fewer than three shards no majority outlives a primary, so only a
    /// [`takeover`](Self::takeover) replaces one that is down or cut off.
    pub fn with_shards(shards: usize, node_timeout: Duration) -> Self {
        let mut buses = Vec::new();
        let start_node = |_| {
            let (port, bus) = Port::reserve_with_bus();
            let bus = Bus::to(bus);
            let config = format!(
                "cluster-enabled yes\ncluster-announce-ip 127.0.0.1\ncluster-announce-bus-port {}\n\
                 cluster-node-timeout {}\ncluster-replica-validity-factor 0\n\
                 cluster-require-full-coverage no\ncluster-allow-replica-migration no\n\
                 repl-ping-replica-period 1\n",
                bus.port(),
                node_timeout.as_millis(),
            );
            buses.push(bus);
            Node::on(port, &config)
        };
        let nodes: Vec<_> = (0..2 * shards).map(start_node).collect();
        for (shard, node) in nodes[..shards].iter().enumerate() {
            let slots = shard * SLOTS / shards..(shard + 1) * SLOTS / shards;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let words = ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str));
            node.query::<()>(&words.collect::<Vec<_>>());
        }
        for (index, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for (other, bus) in nodes[..index].iter().zip(&buses) {
                let [port, bus] = [other.relay.port(), bus.port()].map(|port| port.to_string());
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[shards..]) {
            let order = ["CLUSTER", "REPLICATE", &id(primary)];
            wait_until("a replica has met its primary", || replica.try_query::<()>(&order).is_ok());
        }
        let cluster = Self { nodes, buses };
        cluster.settle();
        cluster
    }

    /// `redis://127.0.0.1:PORT`, the address of the first node.
    pub fn url(&self) -> String {
        self.nodes[0].relay.url()
    }

    /// The nodes that take themselves for primaries.
    pub fn primaries(&self) -> Vec<&Node> {
        self.nodes.iter().filter(|node| node.is_primary()).collect()
    }

    /// The primary that serves `key`, as the first node has it.
    pub fn primary_of(&self, key: &str) -> &Node {
        let slot: u16 = self.nodes[0].query(&["CLUSTER", "KEYSLOT", key]);
        let owner = slot_map(&self.nodes[0]).into_iter().find(|(_, last, _)| slot <= *last);
        let (_, _, port) = owner.expect("every slot is served");
        self.nodes.iter().find(|node| node.relay.port() == port).expect("the owner is a node")
    }

    /// The other node of the same shard. Neither need be running.
    pub fn partner_of(&self, node: &Node) -> &Node {
        &self.nodes[(self.index_of(node) + self.shards()) % self.nodes.len()]
    }

    /// How many shards it has.
    pub fn shards(&self) -> usize {
        self.nodes.len() / 2
    }

    /// Cuts the cluster bus between `side` and all other nodes, on top of earlier partitions.
    /// Clients and replication go through each node's [`relay`](Node::relay) instead.
    pub fn partition(&self, side: &[&Node]) {
        for other in self.nodes.iter().filter(|node| !side.contains(node)) {
            side.iter().for_each(|node| self.sever(node, other));
        }
    }

    /// Cuts the cluster bus between two nodes only.
    pub fn sever(&self, one: &Node, other: &Node) {
        self.buses[self.index_of(one)].refuse(other);
        self.buses[self.index_of(other)].refuse(one);
    }

    /// Makes the cluster bus whole.
    pub fn heal(&self) {
        self.buses.iter().for_each(Bus::heal);
    }

    /// Has `primary` hand over to its replica, which loses nothing. Unless the cluster has
    /// [settled](Self::settle), the vote may fail and leave `primary` paused for seconds.
    pub fn failover(&self, primary: &Node) {
        self.order_failover(primary, &["CLUSTER", "FAILOVER"]);
    }

    /// Has the replica of `primary`, which need not be running, ask the other primaries for their
    /// votes at once.
    pub fn force_failover(&self, primary: &Node) {
        self.order_failover(primary, &["CLUSTER", "FAILOVER", "FORCE"]);
    }

    /// Has the replica of `primary`, which need not be running, take over without asking anyone.
    pub fn takeover(&self, primary: &Node) {
        self.order_failover(primary, &["CLUSTER", "FAILOVER", "TAKEOVER"]);
    }

    /// Waits until the replica of `primary`, which need not be running, has replaced it.
    pub fn await_failover(&self, primary: &Node) {
        wait_until("the cluster has failed over", || self.partner_of(primary).is_primary());
    }

    /// Begins to move the slot of `key` to the primary of the next shard.
    pub fn begin_migration(&self, key: &str) -> Migration<'_> {
        // Gossip from before an earlier move could win the slot back on some nodes, for good.
        self.settle();
        Migration::begin(self, key)
    }

    /// Waits until all nodes agree on roles and slots, and every replica follows its primary.
    pub fn settle(&self) {
        let is_content = |node: &Node| {
            let (nodes, partner) = (view_of(node, "NODES"), self.partner_of(node));
            view_of(node, "INFO").contains("cluster_state:ok")
                && nodes.matches("slave").count() == self.shards()
                // A node that does not know a replica's primary refuses it a vote.
                && !nodes.contains("slave -")
                && !nodes.contains("fail")
                && (node.is_linked_to(partner) || partner.is_linked_to(node))
                && slot_map(node) == slot_map(&self.nodes[0])
                && epochs(&nodes) == epochs(&view_of(&self.nodes[0], "NODES"))
                && epochs(&nodes).len() == self.shards()
        };
        for node in &self.nodes {
            wait_until("the cluster has settled", || is_content(node));
        }
    }

    fn index_of(&self, node: &Node) -> usize {
        self.nodes.iter().position(|other| other == node).expect("it is a node")
    }

    fn order_failover(&self, primary: &Node, order: &[&str]) {
        let replica = self.partner_of(primary);
        // An order lapses after five seconds, and repeating it sooner would start it over.
        let mut looks = 0;
        wait_until("the ordered failover is done", || {
            if looks % 200 == 0 {
                let _ = replica.try_query::<()>(order);
            }
            looks += 1;
            replica.is_primary()
        });
    }
}

pub(crate) fn id(node: &Node) -> String {
    node.query(&["CLUSTER", "MYID"])
}

/// A cluster that does not settle can only be understood from what each node believes.
impl Drop for Cluster {
    fn drop(&mut self) {
        for node in self.nodes.iter().filter(|_| thread::panicking()) {
            let view = fs::read_to_string(node.dir().join("nodes.conf")).unwrap_or_default();
            eprintln!("the node behind port {} believed:\n{view}", node.relay.port());
        }
    }
}

/// `CLUSTER what`, or nothing while the node is loading.
fn view_of(node: &Node, what: &str) -> String {
    node.try_query(&["CLUSTER", what]).unwrap_or_default()
}

/// The distinct epochs of the primaries. A replica with an old one for its own wins no election.
fn epochs(nodes: &str) -> BTreeSet<&str> {
    let primaries = nodes.lines().filter(|line| line.contains("master"));
    primaries.filter_map(|line| line.split(' ').nth(6)).collect()
}

/// The first slot, last slot and primary's port of each range, in order.
fn slot_map(node: &Node) -> Vec<(u16, u16, u16)> {
    let number = |value: &Value| u16::from_redis_value_ref(value).expect("it is a number");
    let parse = |range: &Vec<Value>| {
        let primary = range[2].as_sequence().expect("a node is a list");
        (number(&range[0]), number(&range[1]), number(&primary[1]))
    };
    let ranges: Vec<Vec<Value>> = node.query(&["CLUSTER", "SLOTS"]);
    let mut map: Vec<_> = ranges.iter().map(parse).collect();
    map.sort_unstable();
    map
}
