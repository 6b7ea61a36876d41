//! Checks of the buckets on one primary.

use std::time::Duration;

use super::Finding;
use super::server::Primary;
use crate::config::Config;
use crate::net::{Fault, Node};
use crate::text::rounded;
use crate::wire::bucket;

pub(super) async fn examine(
    node: &Node,
    config: &Config,
    keys: &[String],
    buckets: usize,
    primary: &Primary,
    findings: &mut Vec<Finding>,
) -> Result<(), Fault> {
    let (mut missing, mut inherited, mut grace_left) = (0, false, Duration::ZERO);
    let wanted = bucket::layout(config, buckets);
    for key in keys {
        let read = redis::cmd("HMGET").arg(key).arg(&["layout", "stamp", "clock"]).take();
        let (layout, stamp, clock): (Option<String>, Option<String>, Option<Vec<u8>>) =
            match node.query(&read).await {
                Err(Fault::WrongType) => return Err(Fault::WrongType.about(key).into()),
                fields => fields?,
            };
        match layout {
            None if node.query(redis::cmd("HLEN").arg(key)).await? => {
                return Err(Fault::WrongType.about(key).into());
            }
            None => missing += 1,
            Some(layout) if layout != wanted => {
                findings.push(Finding::failure(
                    "layout",
                    format!("{key:?} is {layout:?}, and refuses this URL's {wanted:?}"),
                    "give all clients the same settings, or use another namespace",
                ));
                return Ok(());
            }
            Some(_) => {
                let until = bucket::grace_until(&clock.unwrap_or_default()).unwrap_or_default();
                grace_left = grace_left.max(until.saturating_sub(primary.now));
                inherited |= stamp
                    .zip(primary.run_id.as_ref())
                    .is_some_and(|(stamp, id)| !stamp.contains(id));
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
        _ if inherited => Finding::warning(
            "grace",
            format!(
                "the server has restarted or taken over, so its next use will pause new grants \
                 for {}",
                rounded(config.grace())
            ),
            "run `redbaton ls` to begin the pause now",
        ),
        Duration::ZERO => Finding::ok("grace", "none in progress"),
        left => Finding::warning(
            "grace",
            format!("no new grants for another {}, while forgotten ones expire", rounded(left)),
            "wait; if it recurs, look for restarts, flushes and eviction",
        ),
    });
    Ok(())
}
