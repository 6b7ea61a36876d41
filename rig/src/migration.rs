//! A slot on its way from one primary to another.

use crate::cluster::id;
use crate::{Cluster, Node, wait_until};

/// A slot on its way from one primary to another.
#[derive(Debug)]
pub struct Migration<'a> {
    /// The slot's owner until the end.
    pub source: &'a Node,
    /// Its next owner.
    pub target: &'a Node,
    cluster: &'a Cluster,
    slot: String,
}

impl<'a> Migration<'a> {
    pub(crate) fn begin(cluster: &'a Cluster, key: &str) -> Self {
        let (source, primaries) = (cluster.primary_of(key), cluster.primaries());
        assert!(primaries.len() > 1, "a slot has nowhere to go in one shard");
        let index = primaries.iter().position(|node| *node == source).expect("it is a primary");
        let target = primaries[(index + 1) % primaries.len()];
        let slot = source.query::<u16>(&["CLUSTER", "KEYSLOT", key]).to_string();
        let migration = Self { source, target, cluster, slot };
        migration.announce();
        migration
    }

    /// Moves the slot's keys, after which the source answers `ASK`. They replace any that the
    /// target has, as after a failover of the source.
    pub fn move_keys(&self) {
        let port = self.target.port().to_string();
        let keys: Vec<String> = self.source.query(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "999"]);
        for key in keys {
            self.source.query::<()>(&[
                "MIGRATE",
                "127.0.0.1",
                &port,
                &key,
                "0",
                "60000",
                "REPLACE",
            ]);
        }
    }

    /// Goes on towards the node that has replaced the target. The old one is not told.
    pub fn follow_target(&mut self) {
        self.target = self.cluster.partner_of(self.target);
        self.announce();
    }

    /// Goes on from the node that has replaced the source. The old one is not told.
    pub fn follow_source(&mut self) {
        self.source = self.cluster.partner_of(self.source);
        // The target ignores gossip about a slot that it imports.
        self.set_slot(self.target, "NODE", self.source);
        self.announce();
    }

    /// Hands the slot over, after which the source answers `MOVED`.
    pub fn finish(self) {
        self.move_keys();
        for node in [self.target, self.source] {
            self.set_slot(node, "NODE", self.target);
        }
        // The others would hear of it anyway, so one that is down or deposed may refuse.
        let owner = id(self.target);
        for node in self.cluster.primaries() {
            if node != self.source && node != self.target {
                let _ = node.try_query::<()>(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &owner]);
            }
        }
    }

    fn announce(&self) {
        self.set_slot(self.target, "IMPORTING", self.source);
        self.set_slot(self.source, "MIGRATING", self.target);
    }

    /// A node refuses until it has heard that `other` is a primary.
    fn set_slot(&self, node: &Node, state: &str, other: &Node) {
        let order = ["CLUSTER", "SETSLOT", &self.slot, state, &id(other)];
        wait_until(&format!("a node accepts {order:?}"), || node.try_query::<()>(&order).is_ok());
    }
}
