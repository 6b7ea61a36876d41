//! The replicas of a cluster's only primary. That primary is its own majority, so only they can tell
//! that it has been replaced.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::address::Address;
use super::cluster;
use super::fault::Fault;
use super::node::Lineage;
use super::pool::{Pool, Purpose};
use super::testimony::Testimony;
use crate::clock::{Clock, Time};
use crate::error::Error;

/// How many replicas, past and present, are asked.
const MOST_HEIRS: usize = 8;
/// How long one is waited for. Silence stops nothing, since it may be dead.
const PATIENCE: Duration = Duration::from_secs(2);
/// The same for one that was silent last time, which would otherwise hold up every reply.
const PATIENCE_WITH_THE_SILENT: Duration = Duration::from_millis(50);

pub(super) struct Heirs {
    pool: Arc<Pool>,
    clock: Clock,
    /// They are remembered, since a primary stops listing a replica that it cannot reach.
    nodes: Mutex<VecDeque<Address>>,
    /// The primary that none of them last claimed to have replaced, and when they were asked.
    cleared: Mutex<Option<(Address, Time)>>,
    /// Held while asking, so that all buckets share one round of questions.
    learned: tokio::sync::Mutex<Learned>,
}

#[derive(Default)]
struct Learned {
    /// The history of the last primary that was replaced.
    replaced: Option<String>,
    silent: BTreeSet<Address>,
}

pub(super) enum Succession {
    None,
    /// The successor's own account, and when it was asked for.
    Claimed(Testimony, Time),
    /// There is or was a successor, but it cannot be adopted just now.
    Unsettled,
}

impl Heirs {
    pub(super) fn new(pool: Arc<Pool>, clock: Clock) -> Self {
        let (nodes, cleared, learned) = Default::default();
        Self { pool, clock, nodes, cleared, learned }
    }

    pub(super) fn remember<'a>(&self, listed: impl Iterator<Item = &'a Address>) {
        let mut nodes = self.nodes.lock();
        for node in listed.take(MOST_HEIRS) {
            nodes.retain(|known| known != node);
            nodes.push_front(node.clone());
        }
        nodes.truncate(MOST_HEIRS);
    }

    /// Asks unless they were asked no more than `age` before `at`.
    pub(super) async fn succession(
        &self,
        primary: &Address,
        at: Time,
        age: Duration,
    ) -> Succession {
        let is_cleared = || {
            let cleared = self.cleared.lock();
            cleared.as_ref().is_some_and(|(about, asked)| about == primary && at <= *asked + age)
        };
        if is_cleared() {
            return Succession::None;
        }
        let mut learned = self.learned.lock().await;
        if is_cleared() {
            return Succession::None;
        }
        let (asked, nodes) = (self.clock.now(), self.nodes.lock().clone());
        let ask = |heir: Address| {
            let is_silent = learned.silent.contains(&heir);
            let patience = if is_silent { PATIENCE_WITH_THE_SILENT } else { PATIENCE };
            timeout(patience, self.claim(heir.clone())).map(|claim| (heir, claim))
        };
        let mut claims: FuturesUnordered<_> =
            nodes.into_iter().filter(|node| node != primary).map(ask).collect();
        let mut silent = BTreeSet::new();
        while let Some((heir, claim)) = claims.next().await {
            let Ok(Ok(Some(testimony))) = claim else {
                silent.extend(claim.is_err().then_some(heir));
                continue;
            };
            match tokio::try_join!(self.lineage(&heir), self.lineage(primary)) {
                Ok((new, old)) if new.parent.is_some() && new.parent == old.history => {
                    (learned.replaced, *self.cleared.lock()) = (old.history, None);
                    return Succession::Claimed(testimony, asked);
                }
                // It is a primary that was itself replaced, or nothing can be known.
                Ok(_) | Err(Fault::Other(Error::Denied(_))) => {}
                Err(_) => return Succession::Unsettled,
            }
        }
        learned.silent = silent;
        if learned.replaced.is_some()
            && !self.lineage(primary).await.is_ok_and(|it| it.history != learned.replaced)
        {
            return Succession::Unsettled;
        }
        *self.cleared.lock() = Some((primary.clone(), asked));
        Succession::None
    }

    /// Returns the account of `heir` if it takes itself for the primary.
    async fn claim(&self, heir: Address) -> Result<Option<Testimony>, Fault> {
        let testimony = cluster::testify(&*self.pool.get(&heir, Purpose::Commands).await?).await?;
        Ok(testimony.panel.iter().any(|(_, member)| *member == heir).then_some(testimony))
    }

    async fn lineage(&self, of: &Address) -> Result<Lineage, Fault> {
        self.pool.get(of, Purpose::Commands).await?.lineage().await
    }
}
