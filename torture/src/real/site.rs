//! The topologies behind one face.

use std::time::Duration;
use std::{fmt, slice};

use clap::ValueEnum;
use redis::RedisResult;
use rig::{Cluster, Node, Pair, Relay, Sentinels};

/// How long Sentinels and cluster nodes bear with a silent primary.
pub(super) const DETECTION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Topology {
    Single,
    Pair,
    Sentinel,
    OneShard,
    TwoShards,
    Cluster,
}

impl Topology {
    /// It is 0 for all but clusters.
    pub(super) fn shards(self) -> usize {
        match self {
            Self::Single | Self::Pair | Self::Sentinel => 0,
            Self::OneShard => 1,
            Self::TwoShards => 2,
            Self::Cluster => 3,
        }
    }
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
            _ => Self::Cluster(Cluster::with_shards(topology.shards(), DETECTION).into()),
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

    /// The URL of a client that relays can tell from the others.
    pub(crate) fn url_for(&self, user: &str) -> String {
        self.url().replacen("://", &format!("://{user}:any@"), 1)
    }

    pub(crate) fn nodes(&self) -> &[Node] {
        match self {
            Self::Single(node) => slice::from_ref(node),
            Self::Pair(pair) => &pair.nodes,
            Self::Sentinel(group) => &group.nodes,
            Self::Cluster(cluster) => &cluster.nodes,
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

    /// Waits for a silent primary to be replaced. Where no majority is left to do it, the rig does.
    pub(crate) fn await_failover(&self, primary: &Node) {
        match self {
            Self::Single(_) => {}
            Self::Pair(pair) => pair.failover(),
            Self::Sentinel(group) => group.await_failover(primary),
            Self::Cluster(cluster) if cluster.shards() < 3 => cluster.takeover(primary),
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
        let mut questions = redis::pipe();
        for key in &keys {
            questions.hkeys(key);
        }
        let mut connection = primary.connect().expect("it has just answered");
        let fields: Vec<RedisResult<_>> = match keys.is_empty() {
            true => Vec::new(),
            false => {
                questions.ignore_errors().query(&mut connection).expect("it has just answered")
            }
        };
        keys.into_iter().zip(fields.into_iter().map(Result::unwrap_or_default)).collect()
    }
}
