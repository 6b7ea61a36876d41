use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::address::Address;
use super::dial::Dialer;
use super::fault::Fault;
use super::node::Node;
use crate::clock::Clock;

type Attempt = Shared<BoxFuture<'static, Result<Arc<Node>, Fault>>>;

/// What a connection is for. Native locks need only the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Commands,
    /// A channel per name, whose traffic must not delay renewals.
    Subscriptions,
    /// `WAIT`, which holds back everything behind it.
    Blocking,
}

/// At most one connection to each address for each purpose. Those who ask while it opens share the attempt.
pub(super) struct Pool {
    pub(super) dialer: Arc<Dialer>,
    clock: Clock,
    nodes: Mutex<BTreeMap<(Address, Purpose), Attempt>>,
}

impl Pool {
    pub(super) fn new(dialer: Dialer, clock: Clock) -> Arc<Self> {
        Arc::new(Self { dialer: Arc::new(dialer), clock, nodes: Mutex::default() })
    }

    pub(super) fn get(&self, address: &Address, purpose: Purpose) -> Attempt {
        let mut nodes = self.nodes.lock();
        nodes.retain(|_, attempt| {
            attempt.peek().is_none_or(|node| node.as_ref().is_ok_and(|node| node.is_open()))
        });
        let attempt = nodes.entry((address.clone(), purpose)).or_insert_with(|| {
            let opening = Node::open(Arc::clone(&self.dialer), address.clone(), self.clock.now());
            let attempt = opening.map(|node| node.map(Arc::new)).boxed().shared();
            // It must run to its end even if those who asked lose interest.
            tokio::spawn(attempt.clone());
            attempt
        });
        attempt.clone()
    }
}
