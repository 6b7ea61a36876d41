//! The replicas of a cluster's only primary. That primary is its own majority, so only they can tell
//! that it has been replaced.

use std::collections::VecDeque;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::address::Address;
use super::cluster;
use super::fault::Fault;
use super::node::Lineage;
use super::pool::{Pool, Purpose};
use super::testimony::Testimony;
use crate::clock::{Clock, Time};

/// How many replicas, past and present, are asked.
const MOST_HEIRS: usize = 8;

pub(super) struct Heirs {
    pool: Arc<Pool>,
    clock: Clock,
    /// They are remembered, since a primary stops listing a replica that it cannot reach.
    nodes: Mutex<VecDeque<Address>>,
    /// The primary that none of them last claimed to have replaced, and when they were asked.
    cleared: Mutex<Option<(Address, Time)>>,
    /// The history of the last primary that was replaced. Held while asking, so that all buckets
    /// share one round of questions.
    replaced: tokio::sync::Mutex<Option<String>>,
}

pub(super) enum Succession {
    None,
    /// The successor's own account, and when it was asked for.
    Claimed(Testimony, Time),
    /// The successor was seen earlier, and does not answer now.
    Past,
}

impl Heirs {
    pub(super) fn new(pool: Arc<Pool>, clock: Clock) -> Self {
        let (nodes, cleared, replaced) = Default::default();
        Self { pool, clock, nodes, cleared, replaced }
    }

    pub(super) fn remember<'a>(&self, listed: impl Iterator<Item = &'a Address>) {
        let mut nodes = self.nodes.lock();
        for node in listed.take(MOST_HEIRS) {
            nodes.retain(|known| known != node);
            nodes.push_front(node.clone());
        }
        nodes.truncate(MOST_HEIRS);
    }

    /// Asks unless they were asked no more than `age` before `at`. Those that are silent for
    /// `patience` may be dead, so they stop nothing.
    pub(super) async fn succession(
        &self,
        primary: &Address,
        at: Time,
        age: Duration,
        patience: Duration,
    ) -> Succession {
        let is_cleared = || {
            let cleared = self.cleared.lock();
            cleared.as_ref().is_some_and(|(about, asked)| about == primary && at <= *asked + age)
        };
        if is_cleared() {
            return Succession::None;
        }
        let mut replaced = self.replaced.lock().await;
        if is_cleared() {
            return Succession::None;
        }
        let (asked, nodes) = (self.clock.now(), self.nodes.lock().clone());
        let heirs = nodes.into_iter().filter(|node| node != primary);
        let claims: FuturesUnordered<_> = heirs.map(|heir| self.claim(heir, primary)).collect();
        let mut claims = claims.filter_map(|claim| ready(claim.ok().flatten()));
        if let Ok(Some((testimony, history))) = timeout(patience, claims.next()).await {
            (*replaced, *self.cleared.lock()) = (Some(history), None);
            return Succession::Claimed(testimony, asked);
        }
        if replaced.is_some()
            && !self.lineage(primary).await.is_ok_and(|it| it.history != *replaced)
        {
            return Succession::Past;
        }
        *self.cleared.lock() = Some((primary.clone(), asked));
        Succession::None
    }

    /// If `heir` was promoted from a copy of `primary`, returns its account and that copy's history.
    async fn claim(
        &self,
        heir: Address,
        primary: &Address,
    ) -> Result<Option<(Testimony, String)>, Fault> {
        let testimony = cluster::testify(&*self.pool.get(&heir, Purpose::Commands).await?).await?;
        if testimony.panel.iter().all(|(_, member)| *member != heir) {
            return Ok(None);
        }
        let (new, old) = tokio::try_join!(self.lineage(&heir), self.lineage(primary))?;
        Ok(old.history.filter(|old| Some(old) == new.parent.as_ref()).map(|old| (testimony, old)))
    }

    async fn lineage(&self, of: &Address) -> Result<Lineage, Fault> {
        self.pool.get(of, Purpose::Commands).await?.lineage().await
    }
}
