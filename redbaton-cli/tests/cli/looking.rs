//! `ls` and `status`.

use std::ffi::OsStr;
use std::fs;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use futures_util::future::try_join_all;
use redbaton::Client;
use redbaton::blocking::Block;
use serde_json::{Value, json};

use crate::world::{Process, World};

pub(crate) fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap()).collect()
}

#[test]
fn status_shows_the_holder_and_the_queue_in_order() {
    let world = World::new();
    let holder = world.run("--label first x", "echo $REDBATON_TOKEN >token; cat");
    let token = world.await_line("token");
    let _waiters = ["second", "third"].map(|it| world.queue(&format!("--label {it} x"), "true"));

    let status = world.json("status x");
    let held = &status["holders"][0];
    assert_eq!((&status["kind"], &status["waiter_count"]), (&json!("mutex"), &json!(2)));
    assert_eq!(
        (&held["pid"], held["token"].to_string()),
        (&holder.child.id().into(), token.clone())
    );
    assert_eq!(held["host"], fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
    assert!(held["age_ms"].as_u64().unwrap() >= 2000, "{status}");
    assert!((1..=10_000).contains(&held["lease_left_ms"].as_u64().unwrap()), "{status}");
    assert_eq!(column(&status["waiters"], "label"), ["second", "third"]);

    let table = world.call("status x").exits(0).shows("x: mutex, 1 holder, 2 waiters").stdout;
    let lines: Vec<_> = table.lines().skip(1).collect();
    let labels: Vec<_> =
        lines.iter().map(|line| &line[lines[0].find("LABEL").unwrap()..]).collect();
    assert_eq!(labels, ["LABEL", "first", "second", "third"]);
    assert_eq!(world.json("ls")[0]["waiter_count"], 2);
    world.call("ls").exits(0).shows(&token).shows("first");
    world.call("status y").exits(0).prints("y: no holder is on record\n");
    assert_eq!(world.json("status y")["kind"], Value::Null);
}

#[test]
fn ls_shows_every_kind_and_takes_a_pattern() {
    let world = World::new();
    world.call("ls").exits(0).prints("");
    assert_eq!(world.json("ls"), json!([]));
    let _holders = ["a:1", "-s a:2", "-s a:2", "--limit 5 --permits 2 b"].map(|it| world.hold(it));
    world.call("run --once-per 365d c -- true").exits(0);
    world.call("latch create d 3 --expiry 1h").exits(0);
    world.call("latch count-down d me").exits(0);
    world.call("acquire --lifetime 2h e").exits(0);
    let client = Client::connect(&world.url).block().unwrap();
    let _leader = client.election("f").campaign("me").block().unwrap();

    let all = world.json("ls");
    assert_eq!(column(&all, "name"), ["a:1", "a:2", "b", "c", "d", "e", "f"]);
    let kinds = ["mutex", "shared", "semaphore", "once-per", "latch", "mutex", "election"];
    assert_eq!(column(&all, "kind"), kinds);
    assert_eq!([&all[1]["holder_count"], &all[2]["used"], &all[4]["remaining"]], [2, 2, 2]);
    world.call("ls").exits(0).shows("semaphore 2/5").shows("latch 1/3").shows("detached");
    world.call("status d").exits(0).shows("expires in 59m");
    assert_eq!(column(&world.json("ls a:*"), "name"), ["a:1", "a:2"]);
    assert_eq!(column(&world.json("list ?"), "name"), ["b", "c", "d", "e", "f"]);
}

#[test]
fn ls_lists_many_pages_once_each_and_ends_quietly_at_a_closed_pipe() {
    let world = World::new();
    let client = Client::connect(&world.url).block().unwrap();
    let mut names: Vec<_> = (0..2500).map(|number| format!("lock:{number}")).collect();
    let locks = names.iter().map(|name| client.mutex(name).lock().into_future());
    let _guards = try_join_all(locks).block().unwrap();

    let listed = world.json("ls");
    let mut listed = column(&listed, "name");
    listed.sort_unstable();
    names.sort_unstable();
    assert_eq!(listed, names);
    assert_eq!(world.call("ls").exits(0).stdout.lines().count(), 2501);

    for words in ["ls", "ls --json", "status x", "doctor", "completions bash", "man"] {
        // Unlike a close, a shutdown is not put off by another test's child that is yet to exec.
        let (writer, _reader) = UnixStream::pair().unwrap();
        writer.shutdown(Shutdown::Write).unwrap();
        let output = world.command(words).stdout(OwnedFd::from(writer)).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &b""[..]), "{words}");
    }
}

#[test]
fn hostile_text_cannot_drive_the_terminal_and_survives_json() {
    let world = World::new();
    let label = "\x1b]0;title\x07\r\n\u{9b}2J\u{202e}\x7f\"日本語";
    let name = [label.as_bytes(), b"\xff"].concat();
    let client = Client::connect(&world.url).block().unwrap();
    let _guard = client.mutex(&name).lock().label(label).block().unwrap();
    let call = |words| Process::start(world.command(words).arg(OsStr::from_bytes(&name)));

    let outputs = [
        (call("ls").exits(0), 2),
        (call("status").exits(0), 3),
        (call("break").answer("").exits(1), 3),
        (call("ls --json").exits(0), 3),
        (call("status --json").exits(0), 1),
    ];
    for (output, lines) in outputs {
        assert_eq!(output.stdout.lines().count(), lines, "{output:?}");
        let hazards = ["\x1b", "\x07", "\r", "\u{9b}", "\u{202e}", "\x7f"];
        hazards
            .into_iter()
            .fold(output.shows("日本語"), |output, text| output.never_shows(text));
    }
    let lock = &world.json("ls")[0];
    assert_eq!((&lock["holders"][0]["label"], &lock["name_bytes"]), (&json!(label), &json!(name)));
}

#[test]
fn looking_creates_no_namespace_and_owns_up_to_a_grace() {
    let mut world = World::without_init(&[]);
    world.url += "?failover_overlap=10m";
    for (words, status) in [("ls", 0), ("status x", 0), ("break x", 76)] {
        world.call(words).exits(status).says("does not exist");
    }
    assert_eq!(world.json("status x")["namespace_exists"], false);
    assert_eq!(world.server.query::<u32>(&["DBSIZE"]), 0);

    world.call("run -w 0.1 x -- true").exits(75);
    for (words, status) in [("ls", 0), ("ls --json", 0), ("status x", 0), ("break x", 76)] {
        world.call(words).exits(status).says("in a grace for");
    }
    assert!(world.json("status x")["grace_left_ms"].as_u64().unwrap() > 60_000);
}
