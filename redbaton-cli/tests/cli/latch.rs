//! `latch`.

use rustix::process::Signal;

use crate::world::World;

#[test]
fn participants_count_once_and_the_last_one_wakes_the_waiter() {
    let world = World::new();
    world.call("latch create x 2 --expiry 10m").exits(0).prints("");
    let waiter = world.call("latch wait x");
    world.call("latch count-down x a").exits(0);
    world.call("latch count-down x a").exits(0).says("already");
    world.call("latch create x 2 --expiry 10m").exits(0).says("exists");
    world.call("latch wait -w 0 x").exits(75);
    waiter.await_stderr("waiting for");
    world.call("latch count-down x b").exits(0);
    waiter.exits(0).prints("");
    world.call("latch wait -w 0 x").exits(0);
}

#[test]
fn expired_latch_exits_76() {
    let world = World::new();
    world.call("latch create x 2 --expiry 2s").exits(0);
    world.call("latch wait x").exits(76).says("expired");
}

#[test]
fn missing_latch_exits_66() {
    let world = World::new();
    world.call("latch create x 2 --expiry 10m").exits(0);
    let waiter = world.call("latch wait x");
    waiter.await_stderr("waiting for");
    world.call("latch delete x").exits(0);
    waiter.exits(66);
    for words in ["latch wait x", "latch count-down x a", "latch delete x"] {
        world.call(words).exits(66).says("latch");
    }
}

#[test]
fn signal_ends_a_wait() {
    let world = World::new();
    world.call("latch create x 1 --expiry 10m").exits(0);
    let waiter = world.call("latch wait -w 5m x");
    waiter.await_stderr("waiting for");
    waiter.signal(Signal::TERM);
    waiter.exits(143);
}
