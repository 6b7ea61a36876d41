//! `--format`. The `interop` package checks the formats themselves against the real clients.

use serde_json::Value;

use crate::world::{Process, World};

#[test]
fn each_format_excludes_hands_over_and_shows_in_status_without_init() {
    let world = World::without_init(&[]);
    let cases = [
        ("redisson", "", "redisson"),
        ("redisson-fair", "", "redisson-fair"),
        ("redisson-fenced", "", "redisson-fenced"),
        ("redisson-rw", "", "redisson-rw"),
        ("redisson-semaphore", "--limit 3 --permits 2", "redisson-counter"),
        ("redisson-expirable", "--limit 3 --permits 2", "redisson-expirable"),
        ("plain", "", "plain"),
    ];
    let jobs = cases.map(|(format, options, _)| {
        let options = format!("--format {} {options} {format}", format.to_uppercase());
        let holder = world.hold(&options);
        assert_eq!(world.attempt(&options), 75, "{format}");
        (holder, world.run(&options, "echo ran"))
    });
    for ((format, _, shown), (holder, waiter)) in cases.into_iter().zip(jobs) {
        waiter.await_stderr("waiting for");
        assert_eq!(world.json(&format!("status --format {format} {format}"))["format"], shown);
        holder.release();
        waiter.exits(0).prints("ran\n");
    }
    assert_eq!(world.json("status --format plain plain")["format"], Value::Null);
    world.call("status --format redisson redisson-semaphore").exits(0).shows("count 3");
    assert!(!world.server.query::<bool>(&["EXISTS", "redbaton:{0}"]));
}

#[test]
fn readers_share_and_several_names_are_all_taken() {
    let world = World::without_init(&[]);
    let _holders = ["redisson-rw -s x", "redisson-rw -s x", "redisson a b"]
        .map(|options| world.hold(&format!("--format {options}")));
    for options in ["redisson-rw x", "redisson a", "redisson b"] {
        assert_eq!(world.attempt(&format!("--format {options}")), 75);
    }
}

#[test]
fn job_has_a_token_only_where_the_format_has_one() {
    let world = World::without_init(&[]);
    let tokens = |format| {
        let mut command = world.command(&format!("run --format {format} {format} -- sh -c"));
        command.arg("echo $REDBATON_NAME ${REDBATON_TOKEN-none} ${REDBATON_TOKEN_1-none}");
        Process::start(command.envs([("REDBATON_TOKEN", "7"), ("REDBATON_TOKEN_1", "7")])).exits(0)
    };
    tokens("redisson").prints("redisson none none\n");
    tokens("plain").prints("plain none none\n");
    world.server.query::<()>(&["SET", "redisson_lock_token:{redisson-fenced}", "41"]);
    tokens("redisson-fenced").prints("redisson-fenced 42 42\n");
}

#[test]
fn name_held_in_another_format_is_refused_and_left_alone() {
    let world = World::without_init(&[]);
    world.server.query::<()>(&["SET", "x", "theirs\x1b[2J", "EX", "600"]);
    world.run("--format redisson x", "echo ran").exits(2).says("format").prints("");
    assert_eq!(world.attempt("--format plain x"), 75);
    let status = world.call("status --format redisson x").exits(0);
    status.shows("plain lock, expires in").shows("theirs").never_shows("\x1b");
}

#[test]
fn job_is_stopped_when_its_key_is_deleted() {
    let world = World::without_init(&[]);
    let holder = world.hold("--format plain --lease 3s x");
    world.server.query::<()>(&["DEL", "x"]);
    holder.exits(76).says("lost");
}

#[test]
fn redisson_latch_counts_down_and_wakes() {
    let world = World::without_init(&[]);
    let latch = |words| world.call(&format!("latch {words} --format redisson"));
    latch("create x 2").exits(0);
    let waiter = latch("wait x");
    waiter.await_stderr("waiting for");
    latch("count-down x").exits(0);
    latch("wait -w 0.1 x").exits(75);
    latch("count-down x").exits(0);
    waiter.exits(0);
}
