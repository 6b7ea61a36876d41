//! `acquire`, `extend` and `release`.

use std::fs::File;

use crate::world::World;

fn acquire(world: &World, options: &str) -> String {
    let output = world.call(&format!("acquire {options}")).exits(0).stdout;
    output.strip_suffix('\n').unwrap().to_owned()
}

#[test]
fn hold_outlives_its_process_until_released() {
    let world = World::new();
    let id = acquire(&world, "--lifetime 10m --label deploy x");
    world.call("acquire -n --lifetime 10m x").exits(75).says("deploy").prints("");
    world.call("acquire -w 0.1 -E 9 --lifetime 10m x").exits(9).prints("");
    let waiter = world.call("acquire --lifetime 10m x");
    waiter.await_stderr("waiting for");
    world.call(&format!("release {id}")).exits(0).prints("");
    assert_ne!(waiter.exits(0).stdout.trim(), id);
}

#[test]
fn repeated_release_says_so_and_mints_no_permit() {
    let world = World::new();
    let id = acquire(&world, "--lifetime 10m --limit 2 --permits 2 x");
    world.call(&format!("release {id}")).exits(0);
    acquire(&world, "--lifetime 10m --limit 2 --permits 2 x");
    world.call(&format!("release {id}")).exits(76).says("already released");
    assert_eq!(world.attempt("--limit 2 x"), 75);
}

#[test]
fn late_release_or_extension_says_so_and_spares_the_next_holder() {
    let world = World::new();
    let id = acquire(&world, "--lifetime 200ms x");
    let holder = world.hold("x");
    world.call(&format!("release {id}")).exits(76).says("expired");
    world.call(&format!("extend {id} --lifetime 1m")).exits(76).says("expired");
    assert_eq!(world.attempt("x"), 75);
    holder.release();
}

#[test]
fn extension_outlasts_the_first_lifetime() {
    let world = World::new();
    let id = acquire(&world, "--lifetime 3s x");
    world.call(&format!("extend {id} --lifetime 10m")).exits(0);
    world.call("run -w 4 x -- true").exits(75);
}

#[test]
fn hold_whose_id_cannot_be_printed_is_released() {
    let world = World::new();
    let mut command = world.command("acquire --lifetime 10m x");
    let output = command.stdout(File::create("/dev/full").unwrap()).output().unwrap();
    assert_eq!(output.status.code(), Some(71));
    assert_eq!(world.attempt("x"), 0);
}
