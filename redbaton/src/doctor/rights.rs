//! Checks of what the user may do on one primary.

use std::collections::BTreeMap;

use redis::Value;

use super::Finding;
use super::server::unless_denied;
use crate::config::Config;
use crate::net::{Fault, Node};

const PROBE: &str = include_str!("../../lua/doctor.lua");

pub(super) async fn examine(
    node: &Node,
    config: &Config,
    key: &str,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    let channel = format!("{key}:doctor");
    let digest: String = node.query(redis::cmd("SCRIPT").arg("LOAD").arg(PROBE)).await?;
    let probe = redis::cmd("EVALSHA")
        .arg(digest)
        .arg(1)
        .arg(key)
        .arg(&channel)
        .arg(node.is_sharded())
        .take();
    let failures: Vec<(String, String)> = node.query(&probe).await?;
    let (mute, refused): (BTreeMap<_, _>, _) =
        failures.into_iter().partition(|(command, _)| command.contains("PUB"));

    let verb = if node.is_sharded() { "SSUBSCRIBE" } else { "SUBSCRIBE" };
    let subscribed = match node.query::<Value>(redis::cmd(verb).arg(&channel)).await {
        Err(Fault::Full) => None,
        other => unless_denied(other)?,
    };
    let mute: Vec<_> = mute.into_keys().collect();
    findings.push(match (subscribed, &mute[..]) {
        (Some(_), []) => Finding::ok("pub/sub", "releases wake waiters at once"),
        (None, _) => Finding::warning(
            "pub/sub",
            "subscribing is refused, so waiters poll; every other promise holds",
            format!("allow {verb} on the channels {}:*", config.namespace),
        ),
        (Some(_), mute) => Finding::warning(
            "pub/sub",
            format!("{} is refused, so hand-overs can take up to a lease", mute.join(" and ")),
            "allow it, or refuse subscriptions too so that waiters poll",
        ),
    });

    if refused.is_empty() {
        findings.push(Finding::ok("rights", "every command that locking needs is allowed"));
    }
    findings.extend(refused.into_iter().map(|(command, reason)| {
        let advice = format!("allow {command}");
        match &command[..] {
            "INFO" if config.without_info => Finding::warning(
                "rights",
                "without INFO, a failover can admit a second holder",
                advice,
            ),
            "TIME" if config.without_time => Finding::warning(
                "rights",
                "without TIME, exclusion rests on the clients' clocks",
                advice,
            ),
            _ if reason.contains("NOREPLICAS") || reason.contains("MISCONF") => Finding::failure(
                "writes",
                format!("{command} fails, so no lock can be taken or renewed: {reason}"),
                "give the server the replicas or the disk that its settings demand",
            ),
            _ => Finding::failure(
                "rights",
                format!("{command} fails, so no lock can be taken: {reason}"),
                advice,
            ),
        }
    }));
    Ok(())
}
