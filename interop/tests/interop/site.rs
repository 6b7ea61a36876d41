//! The servers, which all tests share. The rig stops them when this process ends.

use std::sync::LazyLock;

use redbaton::blocking::Block;
use redbaton::foreign::Client;
use rig::{Cluster, Sentinels, Server};

use crate::PATIENCE;

pub(crate) static SINGLE: LazyLock<Server> = LazyLock::new(|| Server::real(&[]));
static SENTINELS: LazyLock<Sentinels> = LazyLock::new(Sentinels::start);
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| Cluster::detecting_in(PATIENCE));

#[derive(Clone)]
pub(crate) struct Site {
    /// Redisson has classic pub/sub in a `cluster`, and its default in a `sharded` one.
    pub(crate) topology: &'static str,
    pub(crate) url: String,
}

impl Site {
    pub(crate) fn all() -> [Self; 4] {
        let (sentinel, cluster) = (Self::new("sentinel", SENTINELS.url()), CLUSTER.url());
        [
            Self::single(),
            sentinel,
            Self::new("cluster", cluster.clone()),
            Self::new("sharded", cluster),
        ]
    }

    pub(crate) fn single() -> Self {
        Self::new("single", SINGLE.url())
    }

    pub(crate) fn new(topology: &'static str, url: String) -> Self {
        Self { topology, url }
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.topology, "cluster" | "sharded")
    }

    /// How many channels that match `pattern` have a subscriber, by `PUBSUB family`.
    pub(crate) fn channels(&self, family: &str, pattern: &str) -> u32 {
        let count = |server: &Server| {
            server.query::<Vec<String>>(&["PUBSUB", family, pattern]).len() as u32
        };
        match self.topology {
            "single" => count(&SINGLE),
            "sentinel" => SENTINELS.nodes.iter().map(|node| count(node)).sum(),
            _ => CLUSTER.nodes.iter().map(|node| count(node)).sum(),
        }
    }

    pub(crate) fn connect(&self) -> Client {
        Client::connect(&self.url).block().unwrap()
    }
}
