//! Taking one slot's batch to its primary, and having replicas confirm what it was granted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::InfoDict;

use super::{names, wire};
use crate::clock::Time;
use crate::error::Error;
use crate::net::{Address, Fault, Network, Node, Purpose};
use crate::ops::{Batch, Outcome};

/// Redisson's limit, in milliseconds.
const REPLICA_WAIT: u32 = 1000;
const REPLICAS_RECOUNTED: Duration = Duration::from_secs(1);

pub(super) struct Transport {
    pub(super) network: Arc<Network>,
    pub(super) client: u64,
    namespace: String,
    /// Whether each primary has replicas, and until when to believe it.
    replicated: Mutex<BTreeMap<Address, (bool, Time)>>,
}

impl Transport {
    pub(super) fn new(network: Arc<Network>, client: u64, namespace: String) -> Self {
        Self { network, client, namespace, replicated: Mutex::default() }
    }

    pub(super) async fn exchange(
        &self,
        slot: u16,
        number: u64,
        batch: &Batch,
    ) -> Result<Vec<Outcome>, Fault> {
        let mut node = self.network.current_primary(slot, Purpose::Commands).await?;
        let replicated = self.has_replicas(&node).await?;
        // A cluster's batches are many and small, and renewals must not queue behind all their waits.
        let only_renews = batch.asks().filter(|ask| ask.granted).count() == batch.len();
        if replicated && !(only_renews && self.network.is_cluster) {
            node = self.network.node(&node.address, Purpose::Blocking).await?;
        }
        let tag = if self.network.is_cluster { names::tag_for(slot) } else { 0 };
        let own_key = format!("{}:{{{tag}}}:{:016x}", self.namespace, self.client);
        let command = wire::encode(batch, &own_key, self.client, number, node.is_sharded());
        let replies = node.run_script(&command, wire::SCRIPT, false).await?;
        let mut outcomes = wire::decode(batch, replies).map_err(Error::from)?;

        let mut grants: Vec<_> = (batch.asks().zip(&mut outcomes))
            .filter(|(ask, outcome)| !ask.granted && matches!(outcome, Outcome::Held { .. }))
            .collect();
        if replicated && !grants.is_empty() && !is_confirmed(&node).await? {
            self.replicated.lock().remove(&node.address);
            for (ask, outcome) in &mut grants {
                **outcome = match ask.terms.mode.is_try() {
                    true => {
                        Outcome::Failed(Error::Unreachable("no replica confirmed the grant".into()))
                    }
                    false => Outcome::Gone,
                };
            }
        }
        Ok(outcomes)
    }

    async fn has_replicas(&self, node: &Node) -> Result<bool, Fault> {
        let now = self.network.clock.now();
        if let Some((replicated, until)) = self.replicated.lock().get_mut(&node.address) {
            // One batch recounts, and the others go by the old count meanwhile.
            if now < *until {
                return Ok(*replicated);
            }
            *until = now + REPLICAS_RECOUNTED;
        }
        let replicated = match node.query::<InfoDict>(redis::cmd("INFO").arg("replication")).await {
            Ok(info) => info.get::<u32>("connected_slaves").is_some_and(|replicas| replicas > 0),
            Err(Fault::Other(Error::Denied(_))) => false,
            Err(fault) => return Err(fault),
        };
        self.replicated.lock().insert(node.address.clone(), (replicated, now + REPLICAS_RECOUNTED));
        Ok(replicated)
    }
}

async fn is_confirmed(node: &Node) -> Result<bool, Fault> {
    match node.query::<u32>(redis::cmd("WAIT").arg(1).arg(REPLICA_WAIT)).await {
        Ok(replicas) => Ok(replicas > 0),
        // Redisson, too, goes without where the command is not offered.
        Err(Fault::Other(Error::Denied(_))) => Ok(true),
        Err(fault) => Err(fault),
    }
}
