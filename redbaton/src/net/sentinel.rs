use std::collections::{BTreeSet, HashMap};

use super::address::Address;
use super::fault::Fault;
use super::node::Node;
use super::testimony::Testimony;
use crate::error::{Error, invalid};

/// Asks a Sentinel for the primary of `service`. The panel is every Sentinel that it knows of,
/// however few the URL lists. One that was just reset knows of none, and must not pass for a
/// majority, so there are at least as many seats as the URL has hosts.
pub(super) async fn testify(node: &Node, service: &str, listed: usize) -> Result<Testimony, Fault> {
    let from = &node.address;
    if node.facts.mode != "sentinel" {
        return Err(invalid!("{from} is not a Sentinel").into());
    }
    let ask = |words: &[&str]| redis::cmd("SENTINEL").arg(words).take();
    let questions = [
        ask(&["GET-MASTER-ADDR-BY-NAME", service]),
        ask(&["MYID"]),
        ask(&["SENTINELS", service]),
        ask(&["MASTER", service]),
        ask(&["REPLICAS", service]),
    ];
    let (primary, witness, others, state, replicas) = tokio::join!(
        node.query::<Option<(String, u16)>>(&questions[0]),
        node.query::<String>(&questions[1]),
        node.query::<Vec<HashMap<String, String>>>(&questions[2]),
        node.query::<HashMap<String, String>>(&questions[3]),
        node.query::<Vec<HashMap<String, String>>>(&questions[4]),
    );
    let Some((host, port)) = primary? else {
        return Err(invalid!("the Sentinel at {from} watches no service named {service:?}").into());
    };
    let witness = witness?;
    let member = |mut other: HashMap<String, String>| {
        Some((
            other.remove("runid")?,
            from.peer(other.get("ip")?, other.get("port")?.parse().ok()?),
        ))
    };
    let panel = others?.into_iter().filter_map(member).chain([(witness.clone(), from.clone())]);
    let state = state?;
    let term = state.get("config-epoch").and_then(|epoch| epoch.parse().ok());
    let primary = Address { term, ..from.peer(&host, port) };
    let replicas = match replicas {
        // Without the list, even those that are down have to count.
        Err(Fault::Other(Error::Denied(_))) => {
            state.get("num-slaves").and_then(|count| count.parse().ok()).unwrap_or(0)
        }
        replicas => promotable(&replicas?, state.get("runid")),
    };
    let panel: Vec<_> = panel.collect();
    Ok(Testimony {
        seats: panel.len().max(listed),
        panel,
        witness,
        primaries: vec![(0..=u16::MAX, primary.clone())],
        reserves: Vec::new(),
        replicas: [(primary, replicas)].into(),
    })
}

/// Counts processes, since a Sentinel may know one by two addresses.
fn promotable(replicas: &[HashMap<String, String>], primary: Option<&String>) -> usize {
    let is_promotable = |replica: &&HashMap<String, String>| {
        let is_out = |flags: &String| flags.contains("_down") || flags.contains("disconnected");
        !replica.get("flags").is_some_and(is_out)
            && replica.get("slave-priority").is_none_or(|priority| priority != "0")
    };
    let processes = replicas.iter().filter(is_promotable).filter_map(|one| one.get("runid"));
    processes.filter(|id| !id.is_empty() && Some(*id) != primary).collect::<BTreeSet<_>>().len()
}
