//! A lone address as its own witness.
//!
//! A hosted failover moves a DNS name or a balancer, and the old primary may go on answering on the
//! sockets that are open. So an answer counts only if a new connection recently led to its server.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::dial::Dialer;
use super::fault::Fault;
use super::node::Node;
use crate::clock::{Clock, Time};
use crate::error::Error;

pub(super) struct Endpoint {
    dialer: Arc<Dialer>,
    clock: Clock,
    /// The last node that a new connection led to, and when that connection was begun.
    confirmed: Mutex<Option<(String, Time)>>,
    /// Held during a probe, so that those who need one share it.
    probing: tokio::sync::Mutex<()>,
}

impl Endpoint {
    pub(super) fn new(dialer: &Dialer, clock: Clock) -> Self {
        let dialer = Arc::new(dialer.for_probes());
        Self { dialer, clock, confirmed: Mutex::default(), probing: Default::default() }
    }

    /// Checks that the address led to `node` no more than `age` before `at`. If that cannot be
    /// shown, others may be using a successor, so the node is closed.
    pub(super) async fn vouch(&self, node: &Node, at: Time, age: Duration) -> Result<(), Fault> {
        if self.is_confirmed(node, at, age) {
            return Ok(());
        }
        let _probing = self.probing.lock().await;
        if self.is_confirmed(node, at, age) {
            return Ok(());
        }
        self.probe(node).await.inspect_err(|_| node.close())
    }

    /// Probes ahead of need. A connection that fails is no verdict yet.
    pub(super) async fn refresh(&self, node: &Node) {
        if let Ok(_probing) = self.probing.try_lock() {
            let _ = self.probe(node).await;
        }
    }

    fn is_confirmed(&self, node: &Node, at: Time, age: Duration) -> bool {
        match (node.known_history(), &*self.confirmed.lock()) {
            // A server that refuses `INFO` cannot be told from another.
            (Some(None), _) => true,
            (Some(Some(own)), Some((history, since))) if own == history && at <= *since + age => {
                true
            }
            _ => at <= node.opened + age,
        }
    }

    async fn probe(&self, node: &Node) -> Result<(), Fault> {
        let begun = self.clock.now();
        let (own, found) = tokio::join!(node.history(), async {
            let probe = Node::dial(&self.dialer, node.address.clone(), begun).await?;
            probe.lineage().await
        });
        let Some(own) = own? else { return Ok(()) };
        if found?.history.as_deref() == Some(own) {
            *self.confirmed.lock() = Some((own.to_owned(), begun));
            return Ok(());
        }
        node.close();
        Err(Error::Unreachable(format!("{} now leads to another server", node.address)).into())
    }
}
