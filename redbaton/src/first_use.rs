//! Whether a namespace is really new. One that only looks new may have holders that the server has
//! forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use redis::InfoDict;

use crate::config::Config;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::net::{Fault, Node, Purpose};
use crate::text::rounded;
use crate::wire::bucket;

pub(crate) async fn has_a_bucket(engine: Arc<Engine>) -> Result<bool> {
    let network = &engine.fleet.network;
    for index in 0..bucket::count(network.is_cluster) {
        let (key, slot) = bucket::locate(&engine.config.namespace, index);
        let has_fields = async {
            let node = network.current_primary(slot, Purpose::Commands).await?;
            node.query(redis::cmd("HLEN").arg(&key)).await
        };
        match has_fields.await {
            Ok(false) => {}
            Ok(true) | Err(Fault::Ask(_)) => return Ok(true),
            Err(fault) => return Err(fault.about(&key)),
        }
    }
    Ok(false)
}

/// Returns why the namespace may have been in use, in words that follow "because".
pub(crate) async fn sign_of_use(engine: Arc<Engine>) -> Result<Option<String>> {
    if has_a_bucket(Arc::clone(&engine)).await? {
        return Ok(Some("it has been in use, and the server may have forgotten holders".into()));
    }
    let (config, network) = (&engine.config, &engine.fleet.network);
    let examined = async {
        let mut primaries = BTreeMap::new();
        for index in 0..bucket::count(network.is_cluster) {
            let (_, slot) = bucket::locate(&config.namespace, index);
            let node = network.current_primary(slot, Purpose::Commands).await?;
            primaries.insert(node.address.clone(), node);
        }
        for (address, node) in primaries {
            match sign_on(&node, config).await {
                Ok(None) => {}
                Ok(Some(sign)) => return Ok(Some(format!("{address} {sign}"))),
                Err(Fault::Other(Error::Denied(_))) => {
                    return Ok(Some(format!("{address} refuses to say whether it has been used")));
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(None)
    };
    examined.await.map_err(|fault: Fault| fault.about(&config.namespace))
}

async fn sign_on(node: &Node, config: &Config) -> Result<Option<String>, Fault> {
    let info = async |section| node.query::<InfoDict>(redis::cmd("INFO").arg(section)).await;
    let verb = if node.is_sharded() { "SHARDCHANNELS" } else { "CHANNELS" };
    let inboxes = format!("{}:{{*}}:inbox:{}:*", config.namespace, config.database());
    let listeners: Vec<Vec<u8>> = node.query(redis::cmd("PUBSUB").arg(verb).arg(inboxes)).await?;
    let (server, stats, commands) =
        tokio::try_join!(info("server"), info("stats"), info("commandstats"))?;
    // The server counts whole seconds, and may be up to one ahead.
    let age = Duration::from_secs(server.get("uptime_in_seconds").unwrap_or(0));
    let has_run = |command| commands.contains_key(&&*format!("cmdstat_{command}"));

    Ok(Some(if !listeners.is_empty() {
        "has clients of it".to_owned()
    } else if age <= config.grace() + Duration::from_secs(1) {
        format!("started only {} ago, and may have been restarted", rounded(age))
    } else if ["flushall", "flushdb", "swapdb"].into_iter().any(has_run) {
        "has been flushed".to_owned()
    } else if stats.get("evicted_keys").is_some_and(|keys: u64| keys > 0) {
        "has evicted keys".to_owned()
    } else if node.lineage().await?.parent.is_some() {
        "has taken over from another server".to_owned()
    } else {
        return Ok(None);
    }))
}
