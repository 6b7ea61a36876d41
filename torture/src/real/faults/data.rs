//! Faults that take a primary's data, scripts or memory.

use std::fs;

use rig::{Node, wait_until};

use super::{Scene, linger};

pub(super) fn flush(scene: Scene) {
    order_in_shard(scene, &["FLUSHALL"]);
}

pub(super) fn flush_scripts(scene: Scene) {
    order_in_shard(scene, &["SCRIPT", "FLUSH"]);
}

pub(super) fn run_out_of_memory(scene: Scene, policy: &str) {
    let set = |name, value| scene.primary.query::<()>(&["CONFIG", "SET", name, value]);
    set("maxmemory-policy", policy);
    set("maxmemory", "1");
    linger();
    set("maxmemory", "0");
}

pub(super) fn restart_empty(scene: Scene) {
    kill(scene.primary);
    scene.primary.start_again();
}

pub(super) fn restart_from_snapshot(Scene { primary, .. }: Scene) {
    wait_until("a snapshot is saved", || primary.try_query::<()>(&["SAVE"]).is_ok());
    linger();
    primary.restart();
}

/// Also removes the snapshot that replication may have left.
pub(crate) fn kill(node: &Node) {
    node.stop();
    let _ = fs::remove_file(node.dir().join("dump.rdb"));
}

/// Another fault may have killed or demoted the victim, and then its successor gets the order.
fn order_in_shard(scene: Scene, order: &[&str]) {
    let shard = [Some(scene.primary), scene.site.partner_of(scene.primary)];
    wait_until("a primary takes the order", || {
        shard.iter().flatten().any(|node| node.is_primary() && node.try_query::<()>(order).is_ok())
    });
}
