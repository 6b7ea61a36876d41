//! The four topologies behind one face.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use rig::{Cluster, Node, Pair, Relay, Sentinels};

/// How long Sentinels and cluster nodes bear with a silent primary.
const DETECTION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Topology {
    Single,
    Pair,
    Sentinel,
    Cluster,
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}

pub(crate) enum Site {
    Single(Box<Node>),
    Pair(Box<Pair>),
    Sentinel(Box<Sentinels>),
    Cluster(Box<Cluster>),
}

impl Site {
    pub(crate) fn start(topology: Topology) -> Self {
        match topology {
            Topology::Single => Self::Single(Node::start().into()),
            Topology::Pair => Self::Pair(Pair::start().into()),
            Topology::Sentinel => Self::Sentinel(Sentinels::detecting_in(DETECTION).into()),
            Topology::Cluster => Self::Cluster(Cluster::detecting_in(DETECTION).into()),
        }
    }

    pub(crate) fn url(&self) -> String {
        match self {
            Self::Single(node) => node.relay.url(),
            Self::Pair(pair) => pair.url(),
            Self::Sentinel(group) => group.url(),
            Self::Cluster(cluster) => cluster.url(),
        }
    }

    pub(crate) fn primaries(&self) -> Vec<&Node> {
        match self {
            Self::Single(node) => vec![node],
            Self::Pair(pair) => vec![pair.primary()],
            Self::Sentinel(group) => vec![group.primary()],
            Self::Cluster(cluster) => cluster.primaries(),
        }
    }

    /// The other node of a pair or a shard.
    pub(crate) fn partner_of(&self, node: &Node) -> Option<&Node> {
        match self {
            Self::Single(_) => None,
            Self::Pair(pair) => pair.nodes.iter().find(|other| *other != node),
            Self::Sentinel(group) => group.nodes.iter().find(|other| *other != node),
            Self::Cluster(cluster) => Some(cluster.partner_of(node)),
        }
    }

    /// What clients go through to reach `primary`.
    pub(crate) fn front<'a>(&'a self, primary: &'a Node) -> &'a Relay {
        match self {
            Self::Pair(pair) => &pair.front,
            _ => &primary.relay,
        }
    }

    /// Waits for a silent primary to be replaced. For a pair, the rig is the service that does it.
    pub(crate) fn await_failover(&self, primary: &Node) {
        match self {
            Self::Single(_) => {}
            Self::Pair(pair) => pair.failover(),
            Self::Sentinel(group) => group.await_failover(primary),
            Self::Cluster(cluster) => cluster.await_failover(primary),
        }
    }

    /// Waits until replication is whole again.
    pub(crate) fn settle(&self) {
        match self {
            Self::Single(_) => {}
            Self::Pair(pair) => pair.settle(),
            Self::Sentinel(group) => group.settle(),
            Self::Cluster(cluster) => cluster.settle(),
        }
    }

    /// Each bucket's key and its fields.
    pub(crate) fn buckets(primary: &Node) -> Vec<(String, Vec<Vec<u8>>)> {
        let keys: Vec<String> = primary.query(&["KEYS", "redbaton:*"]);
        let fields = |key: &str| primary.try_query(&["HKEYS", key]).unwrap_or_default();
        keys.into_iter().map(|key| (key.clone(), fields(&key))).collect()
    }
}
