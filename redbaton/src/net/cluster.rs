use std::collections::BTreeMap;

use redis::{FromRedisValue, Value};

use super::address::Address;
use super::fault::Fault;
use super::node::Node;
use super::testimony::Testimony;

/// Asking more primaries than this would cost a large cluster much and add little.
const LARGEST_PANEL: usize = 5;

/// Asks a node for its map of the slots. The panel is the first few primaries on that map.
pub(super) async fn testify(node: &Node) -> Result<Testimony, Fault> {
    let from = &node.address;
    let ranges: Vec<Vec<Value>> = node.query(redis::cmd("CLUSTER").arg("SLOTS")).await?;
    let (mut primaries, mut reserves, mut replicas) = (Vec::new(), Vec::new(), BTreeMap::new());
    for range in &ranges {
        let [Value::Int(first), Value::Int(last), nodes @ ..] = &range[..] else { continue };
        let nodes: Vec<_> = nodes.iter().filter_map(|node| address(node, from)).collect();
        primaries.extend(nodes.first().map(|node| (*first as u16..=*last as u16, node.clone())));
        // Replicas that have failed are not listed.
        replicas.extend(nodes.first().map(|primary| (primary.clone(), nodes.len() - 1)));
        reserves.extend(nodes);
    }
    primaries.sort_by_key(|(slots, _)| *slots.start());

    let mut panel: Vec<(String, Address)> = Vec::new();
    for (_, primary) in &primaries {
        if panel.len() < LARGEST_PANEL && panel.iter().all(|(_, member)| member != primary) {
            panel.push((primary.to_string(), primary.clone()));
        }
    }
    Ok(Testimony {
        witness: from.to_string(),
        seats: panel.len(),
        panel,
        primaries,
        reserves,
        replicas,
    })
}

fn address(node: &Value, from: &Address) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    Some(from.peer(&String::from_redis_value_ref(host).unwrap_or_default(), *port as u16))
}
