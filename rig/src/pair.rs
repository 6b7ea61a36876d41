//! A primary and a replica behind one address, as hosted services offer them.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Node, Relay};

/// Two nodes, and an address that leads to whichever is primary.
#[derive(Debug)]
pub struct Pair {
    /// The first starts as the primary.
    pub nodes: [Node; 2],
    /// The address that clients use.
    pub front: Relay,
    primary: AtomicUsize,
}

impl Pair {
    /// Starts both nodes, and waits for replication.
    pub fn start() -> Self {
        let nodes = [Node::start(), Node::start()];
        nodes[1].follow(&nodes[0]);
        Self { front: Relay::to(&nodes[0]), nodes, primary: AtomicUsize::new(0) }
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.front.url()
    }

    /// The node that the address leads to.
    pub fn primary(&self) -> &Node {
        &self.nodes[self.primary.load(Ordering::Relaxed)]
    }

    /// The other node.
    pub fn replica(&self) -> &Node {
        &self.nodes[1 - self.primary.load(Ordering::Relaxed)]
    }

    /// Promotes the replica and points the address at it. The old primary is not told, and keeps
    /// its connections.
    pub fn failover(&self) {
        self.replica().promote();
        self.move_address();
    }

    /// Points the address at the other node, and tells neither.
    pub fn move_address(&self) {
        self.primary.fetch_xor(1, Ordering::Relaxed);
        self.front.point_at(self.primary());
    }

    /// Makes the other node follow the primary.
    pub fn settle(&self) {
        self.replica().follow(self.primary());
    }
}
