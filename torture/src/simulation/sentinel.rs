//! What a Sentinel answers, from its own view.

use super::resp::{HOST, Reply, error, fields, hello, list, text};
use super::world::World;

pub(super) fn answer(world: &World, port: usize, command: &[&[u8]]) -> Reply {
    let map = &world.views[port].map;
    let (primary, replicas) = map.shards[0].split_first().expect("there is a primary");
    let member = |port: usize, role: &str| {
        let is_down = world.nodes.get(port).is_some_and(|node| !node.is_up);
        let flags = if is_down { format!("s_down,{role},disconnected") } else { role.to_owned() };
        fields(&[
            ("ip", &HOST),
            ("port", &port),
            ("runid", &port),
            ("flags", &flags),
            ("config-epoch", &map.epoch),
        ])
    };
    match command {
        [b"HELLO", ..] => hello("sentinel"),
        [b"SENTINEL", b"MYID"] => text(port),
        [b"SENTINEL", b"GET-MASTER-ADDR-BY-NAME", _] => list([text(HOST), text(primary)]),
        [b"SENTINEL", b"MASTER", _] => member(*primary, "master"),
        [b"SENTINEL", b"REPLICAS", _] => list(replicas.iter().map(|&port| member(port, "slave"))),
        [b"SENTINEL", b"SENTINELS", _] => {
            let others = world.witnesses().filter(|&other| other != port);
            list(others.map(|port| member(port, "sentinel")))
        }
        _ => error("ERR unknown command"),
    }
}
