//! What a cluster node answers from its own view, and where it sends keys that it does not serve.

use std::collections::BTreeSet;

use super::resp::{HOST, Reply, error, hello, list, number, text};
use super::world::Map;

const SLOTS: usize = 16384;

pub(super) struct Cluster {
    /// By port.
    pub(super) parts: Vec<Option<Part>>,
    /// The ports and connections whose last command was `ASKING`.
    asking: BTreeSet<(usize, u64)>,
}

/// A node's part in the migration of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Migrating { slot: u16, to: usize },
    Importing { slot: u16 },
}

impl Cluster {
    pub(super) fn new(nodes: usize) -> Self {
        Self { parts: vec![None; nodes], asking: BTreeSet::new() }
    }

    /// Returns nothing if the node should run the command as any server would.
    pub(super) fn answer(
        &mut self,
        map: &Map,
        caller @ (port, _): (usize, u64),
        command: &[&[u8]],
        key: Option<&[u8]>,
        is_missing: bool,
    ) -> Option<Reply> {
        let is_asking = self.asking.remove(&caller);
        match command {
            [b"HELLO", ..] => return Some(hello("cluster")),
            [b"CLUSTER", b"SLOTS"] => return Some(slots(map)),
            [b"ASKING"] => {
                self.asking.insert(caller);
                return Some(text("OK"));
            }
            _ => {}
        }
        let slot = slot_of(key?);
        let owner = map.shards[shard_of(map, slot)][0];
        match self.parts[port] {
            Some(Part::Migrating { slot: moving, to }) if moving == slot && owner == port => {
                is_missing.then(|| error(format!("ASK {slot} {HOST}:{to}")))
            }
            Some(Part::Importing { slot: moving }) if moving == slot && is_asking => None,
            _ => (owner != port).then(|| error(format!("MOVED {slot} {HOST}:{owner}"))),
        }
    }
}

pub(super) fn slot_of(key: &[u8]) -> u16 {
    let tag = key.split(|byte| b"{}".contains(byte)).nth(1).unwrap_or(key);
    crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS as u16
}

pub(super) fn shard_of(map: &Map, slot: u16) -> usize {
    map.moved.get(&slot).copied().unwrap_or(usize::from(slot) * map.shards.len() / SLOTS)
}

fn slots(map: &Map) -> Reply {
    let shards = map.shards.len();
    let edges = (0..=shards).map(|shard| (shard * SLOTS).div_ceil(shards) as u16);
    let edges = edges.chain(map.moved.keys().flat_map(|&slot| [slot, slot + 1]));
    let edges = Vec::from_iter(BTreeSet::from_iter(edges));
    list(edges.windows(2).map(|range| {
        let node = |port| list([text(HOST), number(port), text(format!("{port:040x}"))]);
        let nodes = map.shards[shard_of(map, range[0])].iter().map(node);
        list([number(range[0]), number(range[1] - 1)].into_iter().chain(nodes))
    }))
}
