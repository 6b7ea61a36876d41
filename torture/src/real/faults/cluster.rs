//! Faults of the cluster bus and of migrations.

use std::time::Instant;

use rig::{Callers, Cluster, Migration, Node, Way, wait_until};

use super::roles::depose;
use super::{Scene, linger, outlast_grace, sleep_up_to};
use crate::real::site::{DETECTION, Site};
use crate::real::{OVERLAP, squatter};

/// Cuts the bus in two, or cuts links at random, and lets the nodes make of it what they will.
pub(super) fn split_bus(scene: Scene) {
    let cluster = cluster(scene);
    let mut nodes: Vec<_> = cluster.nodes.iter().collect();
    fastrand::shuffle(&mut nodes);
    let (side, rest) = nodes.split_at(fastrand::usize(1..nodes.len()));
    if fastrand::bool() {
        cluster.partition(side);
    } else {
        for node in side {
            rest[..=fastrand::usize(..rest.len())].iter().for_each(|to| cluster.sever(node, to));
        }
    }
    sleep_up_to(DETECTION * 2);
    cluster.heal();
}

/// The replica takes over across a split bus, and the old primary goes on answering.
pub(super) fn take_over(scene: Scene) {
    let cluster = cluster(scene);
    split_shard(scene);
    depose(scene, || cluster.takeover(scene.primary));
    cluster.heal();
}

/// As [`take_over`], but the old primary falls silent just within `failover_overlap`.
pub(super) fn take_over_and_fence(scene: Scene) {
    let (cluster, old) = (cluster(scene), scene.primary);
    split_shard(scene);
    depose(scene, || {
        let deadline = Instant::now() + OVERLAP;
        old.relay.partition_from(deadline, Callers::Clients, Way::Both);
        cluster.takeover(old);
    });
    cluster.heal();
    wait_until("the old primary has stepped down", || !old.is_primary());
    old.relay.cut();
    old.relay.lift(Callers::Clients, Way::Both);
}

pub(super) fn reshard(scene: Scene) {
    let migration = begin_migration(scene);
    linger();
    migration.move_keys();
    linger();
    migration.finish();
}

pub(super) fn replace_source(scene: Scene) {
    let mut migration = half_migrate(scene);
    replace(Scene { primary: migration.source, ..scene }, || migration.follow_source());
    migration.finish();
}

pub(super) fn replace_target(scene: Scene) {
    let mut migration = half_migrate(scene);
    replace(Scene { primary: migration.target, ..scene }, || migration.follow_target());
    migration.finish();
}

/// Moves a bucket that is sure to have holders and waiters.
fn begin_migration(scene: Scene<'_>) -> Migration<'_> {
    let (wants_fullest, mut chosen) = (fastrand::bool(), None);
    wait_until("a bucket is in use", || {
        let mut buckets: Vec<_> =
            scene.site.primaries().into_iter().flat_map(Site::buckets).collect();
        fastrand::shuffle(&mut buckets);
        chosen = buckets.into_iter().max_by_key(|(_, fields)| match wants_fullest {
            true => fields.len(),
            false => fields.iter().any(|field| squatter::is_lock(field)).into(),
        });
        chosen.is_some()
    });
    cluster(scene).begin_migration(&chosen.expect("it was just found").0)
}

/// Most often the bucket has moved. Then the replicas know it, or a failover would lose it whole.
fn half_migrate(scene: Scene<'_>) -> Migration<'_> {
    let migration = begin_migration(scene);
    if fastrand::u8(..4) > 0 {
        migration.move_keys();
        for primary in [migration.source, migration.target] {
            cluster(scene).partner_of(primary).catch_up_with(primary);
        }
    }
    // A bucket that has moved begins with a grace.
    outlast_grace();
    migration
}

/// Replaces the victim, in good order or because it has lost the bus, and then runs `resume`.
fn replace(scene: Scene, resume: impl FnOnce()) {
    let (cluster, old) = (cluster(scene), scene.primary);
    let is_orderly = fastrand::u8(..4) == 0;
    depose(scene, || {
        if is_orderly {
            cluster.failover(old);
        } else {
            cluster.partition(&[old]);
            match cluster.shards() {
                2 => cluster.takeover(old),
                _ => cluster.force_failover(old),
            }
        }
        sleep_up_to(OVERLAP);
        resume();
    });
    cluster.heal();
    cluster.settle();
}

/// Parts the victim from its replica. Other shards take either side, but whole: if they were split
/// too, each side could elect itself a complete cluster.
fn split_shard(scene: Scene) {
    let cluster = cluster(scene);
    let allies =
        cluster.primaries().into_iter().filter(|node| *node != scene.primary && fastrand::bool());
    let allies = allies.flat_map(|node| [node, cluster.partner_of(node)]);
    cluster.partition(&allies.chain([scene.primary]).collect::<Vec<&Node>>());
}

fn cluster(scene: Scene<'_>) -> &Cluster {
    let Site::Cluster(cluster) = scene.site else { unreachable!("the deck has no such card") };
    cluster
}
