//! Checks of the user's rights, and of the buckets on one primary.

use std::collections::BTreeMap;
use std::time::Duration;

use redis::Value;

use super::Finding;
use super::server::unless_denied;
use crate::config::Config;
use crate::net::{Fault, Node};
use crate::text::rounded;
use crate::wire::bucket;

const PROBE: &str = include_str!("../../lua/doctor.lua");

pub(super) async fn examine(
    node: &Node,
    config: &Config,
    keys: &[String],
    buckets: usize,
    now: Duration,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    let (mut missing, mut grace_left) = (0, Duration::ZERO);
    let wanted = bucket::layout(config, buckets);
    for key in keys {
        let read = redis::cmd("HMGET").arg(key).arg(&["layout", "clock"]).take();
        match node.query::<(Option<String>, Option<Vec<u8>>)>(&read).await? {
            (None, _) if node.query(redis::cmd("HLEN").arg(key)).await? => {
                return Err(Fault::WrongType);
            }
            (None, _) => missing += 1,
            (Some(layout), _) if layout != wanted => {
                findings.push(Finding::failure(
                    "layout",
                    format!("{key:?} is {layout:?}, and refuses this URL's {wanted:?}"),
                    "give all clients the same settings, or use another namespace",
                ));
                return Ok(());
            }
            (_, clock) => {
                let until = bucket::grace_until(&clock.unwrap_or_default()).unwrap_or_default();
                grace_left = grace_left.max(until.saturating_sub(now));
            }
        }
    }
    findings.push(match missing {
        0 => Finding::ok("layout", wanted),
        _ => Finding::warning(
            "layout",
            format!(
                "the namespace is not set up here, so its first grant will wait {}",
                rounded(config.grace())
            ),
            "run `redbaton init` if the server is new",
        ),
    });
    findings.push(match grace_left {
        Duration::ZERO => Finding::ok("grace", "none in progress"),
        left => Finding::warning(
            "grace",
            format!("no new grants for another {}, while forgotten ones expire", rounded(left)),
            "wait; if it recurs, look for restarts, flushes and eviction",
        ),
    });
    rights(node, config, &keys[0], findings).await
}

async fn rights(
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
            _ => Finding::failure(
                "rights",
                format!("{command} fails, so no lock can be taken: {reason}"),
                advice,
            ),
        }
    }));
    Ok(())
}
