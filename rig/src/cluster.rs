//! A cluster of three primaries, each with a replica.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::{FromRedisValue, Value};

use crate::port::Port;
use crate::{Node, wait_until};

const SLOTS: usize = 16384;
const SHARDS: usize = 3;

/// Six nodes in three shards. Its methods need every node to be running, unless they say otherwise.
#[derive(Debug)]
pub struct Cluster {
    /// The first three start as primaries, in order of slot. Node `i + 3` shares a shard with `i`.
    pub nodes: [Node; 2 * SHARDS],
    _buses: Vec<Port>,
}

impl Cluster {
    /// Starts a cluster that replaces a primary once it has been silent for five seconds.
    pub fn start() -> Self {
        Self::detecting_in(Duration::from_secs(5))
    }

    /// Starts a cluster with this `cluster-node-timeout`.
    pub fn detecting_in(node_timeout: Duration) -> Self {
        let mut buses = Vec::new();
        let nodes = std::array::from_fn(|_| {
            let (port, bus) = Port::reserve_with_bus();
            let config = format!(
                "cluster-enabled yes\ncluster-announce-ip 127.0.0.1\ncluster-announce-bus-port {}\n\
                 cluster-node-timeout {}\ncluster-replica-validity-factor 0\n\
                 cluster-require-full-coverage no\ncluster-allow-replica-migration no\n\
                 repl-ping-replica-period 1\n",
                bus.number(),
                node_timeout.as_millis(),
            );
            buses.push(bus);
            Node::on(port, &config)
        });
        for (shard, node) in nodes[..SHARDS].iter().enumerate() {
            let slots = shard * SLOTS / SHARDS..(shard + 1) * SLOTS / SHARDS;
            let slots: Vec<_> = slots.map(|slot| slot.to_string()).collect();
            let words = ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str));
            node.query::<()>(&words.collect::<Vec<_>>());
        }
        for (index, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for (other, bus) in nodes[..index].iter().zip(&buses) {
                let [port, bus] = [other.relay.port(), bus.number()].map(|port| port.to_string());
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
            }
        }
        for (primary, replica) in nodes.iter().zip(&nodes[SHARDS..]) {
            let order = ["CLUSTER", "REPLICATE", &id(primary)];
            wait_until("a replica has met its primary", || replica.try_query::<()>(&order).is_ok());
        }
        let cluster = Self { nodes, _buses: buses };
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
        let index = self.nodes.iter().position(|other| other == node).expect("it is a node");
        &self.nodes[(index + SHARDS) % self.nodes.len()]
    }

    /// Has `primary` hand over to its replica, which loses nothing. Unless the cluster has
    /// [settled](Self::settle), the vote may fail and leave `primary` paused for seconds.
    pub fn failover(&self, primary: &Node) {
        self.order_failover(primary, &["CLUSTER", "FAILOVER"]);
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
        let (source, primaries) = (self.primary_of(key), self.primaries());
        let index = primaries.iter().position(|node| *node == source).expect("it is a primary");
        let target = primaries[(index + 1) % primaries.len()];
        let slot = source.query::<u16>(&["CLUSTER", "KEYSLOT", key]).to_string();
        target.query::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.query::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        Migration { source, target, primaries, slot }
    }

    /// Waits until all nodes agree on roles and slots, and every replica follows its primary.
    pub fn settle(&self) {
        let is_content = |node: &Node| {
            let view = |what| node.try_query::<String>(&["CLUSTER", what]).unwrap_or_default();
            let (nodes, partner) = (view("NODES"), self.partner_of(node));
            view("INFO").contains("cluster_state:ok")
                && nodes.matches("slave").count() == SHARDS
                // A node that does not know a replica's primary refuses it a vote.
                && !nodes.contains("slave -")
                && !nodes.contains("fail")
                && (node.is_linked_to(partner) || partner.is_linked_to(node))
                && slot_map(node) == slot_map(&self.nodes[0])
                && epochs(node) == epochs(&self.nodes[0])
                && epochs(node).len() == SHARDS
        };
        for node in &self.nodes {
            wait_until("the cluster has settled", || is_content(node));
        }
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

/// A slot on its way from one primary to another.
#[derive(Debug)]
pub struct Migration<'a> {
    /// The slot's owner until the end.
    pub source: &'a Node,
    /// Its next owner.
    pub target: &'a Node,
    primaries: Vec<&'a Node>,
    slot: String,
}

impl Migration<'_> {
    /// Moves the slot's keys, after which the source answers `ASK`.
    pub fn move_keys(&self) {
        let port = self.target.port().to_string();
        let keys: Vec<String> = self.source.query(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "999"]);
        for key in keys {
            self.source.query::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "60000"]);
        }
    }

    /// Hands the slot over, after which the source answers `MOVED`.
    pub fn finish(self) {
        self.move_keys();
        let owner = id(self.target);
        for node in [self.target, self.source].into_iter().chain(self.primaries) {
            node.query::<()>(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &owner]);
        }
    }
}

fn id(node: &Node) -> String {
    node.query(&["CLUSTER", "MYID"])
}

/// The distinct epochs of the primaries. A replica with an old one for its own wins no election.
fn epochs(node: &Node) -> BTreeSet<String> {
    let nodes: String = node.query(&["CLUSTER", "NODES"]);
    let primaries = nodes.lines().filter(|line| line.contains("master"));
    primaries.filter_map(|line| line.split(' ').nth(6).map(str::to_owned)).collect()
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
