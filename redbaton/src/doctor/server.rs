//! Checks of a primary itself.

use std::time::{Duration, Instant, UNIX_EPOCH};

use redis::{InfoDict, Value};

use super::Finding;
use crate::config::{Config, DEFAULT_LEASE};
use crate::error::Error;
use crate::net::{Fault, Network, Node, Purpose};
use crate::text::rounded;

/// What a bucket's records are compared with.
pub(super) struct Primary {
    /// Its time, or ours if it does not tell.
    pub(super) now: Duration,
    /// What tells this process from an earlier one.
    pub(super) run_id: Option<String>,
}

/// Returns `None` for a replica, of which nothing more is worth asking.
pub(super) async fn examine(
    node: &Node,
    network: &Network,
    config: &Config,
    findings: &mut Vec<Finding>,
) -> Result<Option<Primary>, Fault> {
    let margin = DEFAULT_LEASE.min(config.max_lease) / 25;
    findings.push(Finding::ok("reachability", "connected"));
    findings.push(round_trip(node, margin).await?);

    let info: Option<InfoDict> = unless_denied(node.query(&redis::cmd("INFO")).await)?;
    let field = |name| info.as_ref().and_then(|info| info.get::<String>(name));
    findings.push(Finding::ok(
        "version",
        match field("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", node.facts.version),
        },
    ));
    if field("role").is_some_and(|role| role != "master") {
        let message = "this is a replica, which cannot grant locks";
        findings.push(Finding::failure("topology", message, "use the primary's address"));
        return Ok(None);
    }
    findings.push(eviction(field("maxmemory"), field("maxmemory_policy")));
    findings.push(Finding::ok(
        "persistence",
        format!(
            "{}; exclusion does not depend on it, and each restart pauses new grants for {}",
            match field("aof_enabled").as_deref() {
                Some("1") => "the append-only file is on, so holders can survive a quick restart",
                Some(_) => "the append-only file is off, so holders lose their locks in a restart",
                None => "unknown without INFO",
            },
            rounded(config.grace()),
        ),
    ));

    let run_id = field("run_id");
    let Some(offset) = clock_offset(node).await? else {
        return Ok(Some(Primary { now: wall_time(), run_id }));
    };
    findings.push(own_clock(offset, config, margin));
    for replica in (0..).map_while(|n| info.as_ref()?.get::<String>(&format!("slave{n}"))) {
        let part = |name| replica.split(',').find_map(|part| part.strip_prefix(name));
        let address = part("ip=").zip(part("port=")).map(|(ip, port)| format!("{ip}:{port}"));
        let Some(address) = address.and_then(|text| node.address.resolve(&text)) else { continue };
        let theirs =
            async { clock_offset(&*network.node(&address, Purpose::Commands).await?).await };
        let apart = theirs.await.ok().flatten().map(|theirs| (theirs - offset).abs());
        findings.push(replica_clock(&address.to_string(), apart, margin));
    }
    let now = Duration::try_from_secs_f64(wall_time().as_secs_f64() + offset).unwrap_or_default();
    Ok(Some(Primary { now, run_id }))
}

pub(super) fn unless_denied<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(Fault::Other(Error::Denied(_))) => Ok(None),
        result => result.map(Some),
    }
}

async fn round_trip(node: &Node, margin: Duration) -> Result<Finding, Fault> {
    let mut times = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        // Unlike PING, it needs no right.
        node.query::<Value>(&redis::cmd("HELLO")).await?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    let message = format!("{:.2} ms", times[2].as_secs_f64() * 1e3);
    Ok(if times[2] < margin {
        Finding::ok("round trip", message)
    } else {
        let message = format!("{message}, so a few slow renewals would cost a holder its lock");
        Finding::warning("round trip", message, "raise max_lease and the leases, or move closer")
    })
}

fn eviction(limit: Option<String>, policy: Option<String>) -> Finding {
    match (limit.as_deref(), policy) {
        (Some("0"), _) => Finding::ok("eviction", "no memory limit, so nothing is evicted"),
        (_, Some(policy)) if policy.starts_with("allkeys") => Finding::warning(
            "eviction",
            format!(
                "{policy} can evict the locks; exclusion holds, but every holder would lose its \
                 lock"
            ),
            "set maxmemory-policy to noeviction or a volatile one",
        ),
        (_, Some(policy)) => Finding::ok("eviction", format!("{policy} cannot evict native locks")),
        (_, None) => {
            Finding::ok("eviction", "unknown without INFO; exclusion holds under any policy")
        }
    }
}

fn own_clock(offset: f64, config: &Config, margin: Duration) -> Finding {
    let message = format!("the server's clock is {offset:+.3} s from this host's");
    match offset.abs() < margin.as_secs_f64() {
        true => Finding::ok("clocks", message),
        false if config.without_time => Finding::warning(
            "clocks",
            format!("{message}; with without_time, exclusion needs all clients' clocks to agree"),
            "run NTP on every host",
        ),
        false => Finding::warning(
            "clocks",
            format!(
                "{message}; native locks do not mind, but Redisson's formats do, and so does \
                 the server if its clock is stepped"
            ),
            "run NTP on both, set to slew",
        ),
    }
}

fn replica_clock(replica: &str, apart: Option<f64>, margin: Duration) -> Finding {
    match apart {
        Some(apart) if apart < margin.as_secs_f64() => {
            Finding::ok("clocks", format!("the replica {replica} is within {apart:.3} s"))
        }
        Some(apart) => Finding::warning(
            "clocks",
            format!(
                "the replica {replica} is {apart:.3} s apart; after a failover leases would end \
                 early or late, and tokens could fall"
            ),
            "run NTP on every server",
        ),
        None => Finding::warning(
            "clocks",
            format!("the replica {replica} did not tell its time, so its clock is unchecked"),
            "make sure that clients can reach it after a failover",
        ),
    }
}

/// Seconds by which the server's clock is ahead of ours.
async fn clock_offset(node: &Node) -> Result<Option<f64>, Fault> {
    let before = wall_time();
    let time: Option<(f64, f64)> = unless_denied(node.query(&redis::cmd("TIME")).await)?;
    let ours = (before + wall_time()).as_secs_f64() / 2.0;
    Ok(time.map(|(seconds, micros)| seconds + micros / 1e6 - ours))
}

fn wall_time() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
