//! `doctor`, on healthy and misconfigured servers.

use std::time::Duration;

use rig::Server;
use serde_json::Value;

use crate::world::{Process, World};

/// The findings that are not `ok`, as `severity check: message`. Each must come with advice.
#[track_caller]
fn troubles(doctor: Process) -> Vec<String> {
    let finished = doctor.finish();
    let findings = finished.json();
    let troubles = findings.as_array().unwrap().iter().filter(|it| it["severity"] != "ok");
    let describe = |finding: &Value| {
        let [severity, check, message, _] =
            ["severity", "check", "message", "advice"].map(|key| finding[key].as_str().unwrap());
        format!("{severity} {check}: {message}")
    };
    let troubles: Vec<_> = troubles.map(describe).collect();
    let has_failed = troubles.iter().any(|trouble| trouble.starts_with("failure"));
    assert_eq!(finished.status, i32::from(has_failed), "{finished:?}");
    troubles
}

/// Expects a trouble that starts with `verdict` and mentions `detail`.
#[track_caller]
fn assert_finds<S>(world: &World<S>, parameters: &str, verdict: &str, detail: &str) {
    let troubles = troubles(world.call(&format!("doctor --json --url {}{parameters}", world.url)));
    let is_it = |trouble: &String| trouble.starts_with(verdict) && trouble.contains(detail);
    assert!(troubles.iter().any(is_it), "no {verdict} about {detail} in {troubles:#?}");
    let has_failed = troubles.iter().any(|trouble| trouble.starts_with("failure"));
    assert_eq!(has_failed, verdict.starts_with("failure"), "{troubles:#?}");
}

/// Leaves out what depends on how loaded the machine is.
#[track_caller]
pub(crate) fn assert_healthy<S>(world: &World<S>) {
    let mut troubles = troubles(world.call("doctor --json"));
    troubles
        .retain(|it| !it.starts_with("warning round trip") && !it.starts_with("warning clocks"));
    assert_eq!(troubles, [""; 0]);
}

fn writes(server: &Server) -> u64 {
    server.info_number("persistence", "rdb_changes_since_last_save")
}

fn configure(world: &World, line: &str) {
    world.server.query::<()>(&line.split(' ').collect::<Vec<_>>());
}

#[test]
fn checks_everything_and_writes_nothing() {
    let world = World::without_init(&[]);
    assert_finds(&world, "", "warning layout", "not set up");
    assert_eq!(writes(&world.server), 0);

    world.call("init --force").exits(0);
    let before = writes(&world.server);
    assert_healthy(&world);
    let checks = "reachability,round trip,version,topology,eviction,persistence,rights,pub/sub,\
                  clocks,layout,grace";
    checks.split(',').fold(world.call("doctor").exits(0), |output, check| output.shows(check));
    assert_eq!(writes(&world.server), before);
}

#[test]
fn finds_bad_settings() {
    let world = World::new();
    assert_finds(&world, "?max_lease=20s", "failure layout", "max_lease=10000ms");
    assert_finds(&world, "?colour=red", "failure settings", "colour");
    for (namespace, command) in [("a", "SET a:{0} x"), ("b", "HSET b:{0} x y")] {
        configure(&world, command);
        assert_finds(&world, &format!("?namespace={namespace}"), "failure", "not redbaton's");
    }
    configure(&world, "CONFIG SET min-replicas-to-write 1");
    // Redis 6.2 does not hold scripts to this setting.
    match world.attempt("x") {
        0 => assert_healthy(&world),
        _ => assert_finds(&world, "", "failure writes", "NOREPLICAS"),
    }
    configure(&world, "CONFIG SET min-replicas-to-write 0");

    // Locking goes on when the server is full.
    configure(&world, "CONFIG SET maxmemory 1");
    let full = troubles(world.call("doctor --json"));
    assert!(full.iter().all(|trouble| trouble.starts_with("warning")), "{full:#?}");
    configure(&world, "CONFIG SET maxmemory 100mb");
    configure(&world, "CONFIG SET maxmemory-policy allkeys-lru");
    assert_finds(&world, "", "warning eviction", "allkeys-lru");
    world.call("doctor").exits(0).shows("fix: set maxmemory-policy");
}

#[test]
fn finds_missing_rights() {
    let world = World::new();
    let denying = |rule: &str| {
        configure(&world, &format!("ACL SETUSER u reset on >p ~* &* +@all {rule}"));
        World::on(world.url.replace("://", "://u:p@"), ())
    };
    for (rule, parameters, verdict, detail) in [
        ("-hset", "", "failure rights", "HSET"),
        ("-hmget", "", "failure rights", "hmget"),
        ("-evalsha", "", "failure rights", "evalsha"),
        ("resetkeys", "", "failure rights", "key"),
        ("-info", "", "failure rights", "INFO"),
        ("-info", "?without_info=true", "warning rights", "second holder"),
        ("-time", "", "failure rights", "TIME"),
        ("-time", "?without_time=true", "warning rights", "clocks"),
        ("resetchannels", "", "warning pub/sub", "poll"),
        ("-publish", "", "warning pub/sub", "PUBLISH"),
    ] {
        assert_finds(&denying(rule), parameters, verdict, detail);
    }
}

#[test]
fn finds_a_grace_that_is_due_or_in_progress() {
    let mut world = World::without_init(&[]);
    world.url += "?failover_overlap=10m";
    world.call("init --force").exits(0);
    configure(&world, "SAVE");
    world.server.restart();
    assert_finds(&world, "", "warning grace", "restarted");
    world.call("ls").exits(0).says("grace");
    assert_finds(&world, "", "warning grace", "no new grants for another");
}

#[test]
fn finds_a_slow_or_absent_server_and_a_replica() {
    let world = World::without_init(&[]);
    let proxy = world.server.proxy();
    proxy.delay(Duration::from_millis(10));
    assert_finds(&World::on(proxy.url(), ()), "?max_lease=200ms", "warning round trip", "ms");

    let replica = Server::real(&["--replicaof", "127.0.0.1", &world.server.port().to_string()]);
    assert_finds(&World::on(replica.url(), ()), "", "failure topology", "replica");
    world.server.stop();
    assert_finds(&world, "", "failure reachability", &world.server.port().to_string());
}
