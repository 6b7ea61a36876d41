//! Checking a deployment against what the promises need.
//!
//! ```no_run
//! # async fn example() {
//! for finding in redbaton::doctor::examine("redis://127.0.0.1").await {
//!     println!("{:?} {}: {}", finding.severity, finding.check, finding.message);
//! }
//! # }
//! ```

mod namespace;
mod rights;
mod server;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Config;
use crate::engine::{Engine, Start};
use crate::error::{Error, Result};
use crate::net::{Fault, Purpose};
use crate::wire::bucket;

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked, such as `eviction`.
    pub check: &'static str,
    /// The server that it concerns, if it concerns one.
    pub server: Option<String>,
    /// How much it matters.
    pub severity: Severity,
    /// What was found, and what that means for the promises. It may quote the server.
    pub message: String,
    /// What to change.
    pub advice: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Nothing to do.
    Ok,
    /// Locking works, but is slower, less available or less certain than it could be.
    Warning,
    /// Locking cannot work.
    Failure,
}

impl Finding {
    fn ok(check: &'static str, message: impl Into<String>) -> Self {
        Self { check, server: None, severity: Severity::Ok, message: message.into(), advice: None }
    }

    fn warning(check: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            advice: Some(advice.into()),
            ..Self::ok(check, message)
        }
    }

    fn failure(check: &'static str, message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { severity: Severity::Failure, ..Self::warning(check, message, advice) }
    }

    fn from_error(error: &Error) -> Self {
        let (check, advice) = match error {
            Error::Denied(_) => ("rights", "check the credentials, and the user's ACL line"),
            Error::Unreachable(_) => ("reachability", "check the address, TLS and the network"),
            _ => ("settings", "correct the URL"),
        };
        Self::failure(check, format!("{error}, so no lock can be taken"), advice)
    }
}

/// Examines the deployment at `url`, and changes nothing in it.
///
/// # Cancel safety
///
/// Cancelling has no effect.
pub async fn examine(url: impl AsRef<str>) -> Vec<Finding> {
    let examined = async {
        let engine = Engine::start(Config::parse(url.as_ref())?, Start::ForeignOnly).await?;
        Arc::new(engine).on_own_runtime(examine_primaries).await
    };
    examined.await.unwrap_or_else(|error| vec![Finding::from_error(&error)])
}

async fn examine_primaries(engine: Arc<Engine>) -> Result<Vec<Finding>> {
    let (config, network) = (&engine.config, &engine.fleet.network);
    let buckets = bucket::count(network.is_cluster);
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (key, slot) in (0..buckets).map(|index| bucket::locate(&config.namespace, index)) {
        let primary = network.primary(slot).await.map_err(|fault| fault.about(&key))?;
        keys.entry(primary).or_default().push(key);
    }

    let mut findings = vec![Finding::ok(
        "topology",
        match network.has_witnesses() {
            _ if network.is_cluster => {
                format!("a cluster; primaries that hold buckets: {}", keys.len())
            }
            true => "Sentinel, and a majority names the primary".to_owned(),
            false => format!(
                "one address; if it fails over, it must lead every client to the new primary \
                 within half of failover_overlap ({})",
                humantime::format_duration(config.failover_overlap / 2)
            ),
        },
    )];
    for (address, keys) in keys {
        let mut found = Vec::new();
        let examined = async {
            let node = network.node(&address, Purpose::Commands).await?;
            let primary = server::examine(&node, network, config, &mut found).await?;
            let Some(primary) = primary else { return Ok(()) };
            namespace::examine(&node, config, &keys, buckets, &primary, &mut found).await?;
            rights::examine(&node, config, &keys[0], &mut found).await
        };
        match examined.await {
            Ok(()) => {}
            Err(Fault::Ask(target)) => found.push(Finding::warning(
                "topology",
                format!("a bucket is moving to {target}, where its new grants will wait one grace"),
                "finish the migration, and examine this server again",
            )),
            Err(fault) => found.push(Finding::from_error(&fault.about(&keys[0]))),
        }
        let server = Some(address.to_string());
        findings.extend(found.into_iter().map(|one| Finding { server: server.clone(), ..one }));
    }
    Ok(findings)
}
