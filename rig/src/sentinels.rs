//! A primary and a replica under three Sentinels.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use crate::port::Port;
use crate::{Node, Server, wait_until};

/// Two nodes and the three Sentinels that watch them.
#[derive(Debug)]
pub struct Sentinels {
    /// The first starts as the primary.
    pub nodes: [Node; 2],
    /// Two make a quorum.
    pub sentinels: [Server; 3],
}

impl Sentinels {
    /// The Sentinels' name for the primary.
    pub const SERVICE: &str = "locks";

    /// Starts a group too patient to take a loaded machine for a failure.
    pub fn start() -> Self {
        Self::detecting_in(Duration::from_secs(30))
    }

    /// Starts a group that replaces a primary once it has been silent for `down_after`.
    pub fn detecting_in(down_after: Duration) -> Self {
        let nodes = [Node::start(), Node::start()];
        nodes[1].follow(&nodes[0]);
        let ports = [(); 3].map(|()| Port::reserve());
        let numbers = ports.each_ref().map(Port::number);
        let (service, down_after) = (Self::SERVICE, down_after.as_millis());
        let [primary, replica] = nodes.each_ref().map(|node| node.relay.port());
        let sentinels = ports.map(|port| {
            let me = port.number();
            let mut config = format!(
                "sentinel myid {me:040}\n\
                 sentinel monitor {service} 127.0.0.1 {primary} 2\n\
                 sentinel down-after-milliseconds {service} {down_after}\n\
                 sentinel failover-timeout {service} 3000\n\
                 sentinel known-replica {service} 127.0.0.1 {replica}\n"
            );
            // Introductions save the seconds that they would take to find each other.
            for peer in numbers.into_iter().filter(|peer| *peer != me) {
                let _ = writeln!(
                    config,
                    "sentinel known-sentinel {service} 127.0.0.1 {peer} {peer:040}"
                );
            }
            Server::configured(port, &config, &["--sentinel"])
        });
        Self { nodes, sentinels }
    }

    /// `redis+sentinel://127.0.0.1:PORT,127.0.0.1:PORT,127.0.0.1:PORT/locks`.
    pub fn url(&self) -> String {
        let hosts = self.sentinels.each_ref().map(|sentinel| sentinel.address().to_string());
        format!("redis+sentinel://{}/{}", hosts.join(","), Self::SERVICE)
    }

    /// The node that a majority names. No Sentinel may be frozen.
    pub fn primary(&self) -> &Node {
        let mut primary = None;
        wait_until("a majority of Sentinels agree", || {
            primary = self.nodes.iter().find(|node| self.votes_for(node) >= 2);
            primary.is_some()
        });
        primary.expect("it was just found")
    }

    /// The other node.
    pub fn replica(&self) -> &Node {
        &self.nodes[usize::from(*self.primary() == self.nodes[0])]
    }

    /// Orders a failover, and waits for it. The old primary goes on taking writes for some seconds.
    pub fn failover(&self) {
        let old = self.primary();
        wait_until("the ordered failover is done", || {
            // It is refused while one is in progress, and may be aborted.
            if self.votes_for(old) == self.sentinels.len() {
                let _ = self.sentinels[0].try_query::<()>(&["SENTINEL", "FAILOVER", Self::SERVICE]);
            }
            self.primary() != old
        });
    }

    /// Waits until a majority names a successor to `old`.
    pub fn await_failover(&self, old: &Node) {
        wait_until("the Sentinels have failed over", || self.primary() != old);
    }

    /// Waits until all Sentinels agree and the other node follows the primary. It tells that node
    /// itself, as the Sentinels would ten seconds later.
    pub fn settle(&self) {
        wait_until("the group has settled", || {
            let (primary, replica) = (self.primary(), self.replica());
            if self.votes_for(primary) < self.sentinels.len() || self.is_failing_over() {
                return false;
            }
            let port = primary.relay.port().to_string();
            let _ = primary.try_query::<()>(&["REPLICAOF", "NO", "ONE"]);
            let _ = replica.try_query::<()>(&["REPLICAOF", "127.0.0.1", &port]);
            replica.is_linked_to(primary)
        });
    }

    fn votes_for(&self, node: &Node) -> usize {
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::SERVICE];
        let answers = self.sentinels.iter().map(|one| one.try_query::<(String, u16)>(&question));
        answers.flatten().filter(|(_, port)| *port == node.relay.port()).count()
    }

    fn is_failing_over(&self) -> bool {
        self.sentinels.iter().any(|sentinel| {
            let primary: HashMap<String, String> =
                sentinel.query(&["SENTINEL", "MASTER", Self::SERVICE]);
            primary["flags"] != "master"
        })
    }
}
