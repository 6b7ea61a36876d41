//! `demo`, on each kind of server.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;

use crate::world::{Process, World};

#[track_caller]
fn assert_passes(demo: Process, place: &str) {
    let output = demo.exits(0).stdout;
    assert!(output.lines().next().unwrap().contains(place), "{output}");
    assert_eq!(output.matches("ok: ").count(), 5, "{output}");
    assert!(output.contains("750 and 750"), "{output}");
}

fn keys(world: &World) -> Vec<String> {
    let mut keys: Vec<String> = world.server.query(&["KEYS", "*"]);
    keys.sort();
    keys
}

/// A demo with no URL, whose `PATH` and `TMPDIR` are the world's directory.
fn without_url(world: &World) -> Process {
    let mut command = world.command("demo");
    let dir = world.dir.path();
    Process::start(command.env_remove("REDBATON_URL").env("PATH", dir).env("TMPDIR", dir))
}

#[test]
fn runs_on_the_given_server_and_leaves_it_as_it_was() {
    let world = World::new();
    world.server.query::<()>(&["SET", "precious", "1"]);
    let holder = world.hold("counter:0");
    let before = keys(&world);
    assert_passes(world.call("demo"), "the given server");
    assert_eq!(keys(&world), before);
    holder.release();
}

#[test]
fn removes_its_namespace_when_interrupted() {
    let world = World::without_init(&[]);
    let demo = world.call("demo");
    demo.await_stdout("1. ");
    demo.signal(Signal::TERM);
    demo.exits(143);
    assert_eq!(keys(&world), [""; 0]);
}

#[test]
fn fails_if_a_story_does() {
    let world = World::without_init(&[]);
    let demo = world.call("demo");
    demo.await_stdout("1. ");
    let key = keys(&world).remove(0);
    world.server.query::<()>(&["SET", &key, "foreign"]);
    assert!(demo.exits(1).stdout.contains("FAILED"));
}

#[test]
fn runs_on_a_throwaway_server_and_removes_it() {
    let world = World::without_init(&[]);
    let binary = fs::read_link(format!("/proc/{}/exe", world.server.pid())).unwrap();
    // The server picks its role by the name that it is called by.
    symlink(binary, world.dir.path().join("redis-server")).unwrap();
    assert_passes(without_url(&world), "throwaway");
    assert_eq!(fs::read_dir(&world.dir).unwrap().count(), 1);
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let cwd = fs::read_link(process.path().join("cwd")).unwrap_or_default();
        assert!(!cwd.starts_with(&world.dir), "{process:?} is still running");
    }
}

#[test]
fn runs_in_memory_if_asked_or_if_there_is_no_server() {
    let world = World::without_init(&[]);
    assert_passes(without_url(&world), "memory://");
    assert_passes(world.call("demo --url memory://"), "memory://");
}
