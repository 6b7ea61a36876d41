//! The commands under Sentinel and on a cluster. Each topology is slow to start, so it has one test.

use rig::{Cluster, Sentinels};
use rustix::process::Signal;

use crate::breaking::break_twice;
use crate::doctor::assert_healthy;
use crate::looking::column;
use crate::world::World;

fn exercise<S>(world: &World<S>) {
    world.call("ls").exits(0).says("does not exist");
    world.call("init --force").exits(0);
    assert_healthy(world);
    world.call("doctor").exits(0).shows("the replica");

    let names: Vec<_> = (10..50).map(|number| format!("name:{number}")).collect();
    let holder = world.hold(&names.join(" "));
    assert_eq!(column(&world.json("ls"), "name"), names);
    holder.release();
    break_twice(world);

    let holder = world.hold("--format redisson shared");
    assert_eq!(world.json("status --format redisson shared")["format"], "redisson");
    assert_eq!(world.attempt("--format redisson shared"), 75);
    holder.release();
}

#[test]
fn under_sentinel() {
    let sentinels = Sentinels::start();
    let world = World::on(sentinels.url(), sentinels);
    exercise(&world);
    world.call("doctor").exits(0).shows("Sentinel");
}

#[test]
fn on_a_cluster() {
    let cluster = Cluster::start();
    let world = World::on(cluster.url(), cluster);
    exercise(&world);
    assert_eq!(world.call("doctor").exits(0).stdout.matches("buckets=64").count(), 3);

    let keys =
        || world.server.primaries().iter().map(|it| it.query::<u32>(&["DBSIZE"])).sum::<u32>();
    let before = keys();
    let demo = world.call("demo");
    demo.await_stdout("1. ");
    demo.signal(Signal::TERM);
    demo.exits(143);
    assert!(keys() <= before, "the demo left its buckets");

    let migration = world.server.begin_migration("redbaton:{0}");
    migration.move_keys();
    world.call("doctor").exits(0).shows("is moving");
    world.call("ls").exits(0).says("grace");
}
