//! The job is every descendant of the command, whatever its group or session.

use std::fs;
use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::safety::{SUCCESSOR, watchdog_of};
use crate::world::{BINARY, Process, World, state, wait_until};

/// Notes each TERM, and goes on for two minutes or until the test's directory is gone.
const WORK: &str = "
    trap 'echo term >>termed' TERM
    echo $$ >child
    for _ in $(seq 1200); do [ -e work ] || exit; sleep 0.1; done";

/// An orphan in a session of its own, with nothing in its environment to know it by.
const DAEMON: &str = "env -i setsid -f sh work";

fn world() -> World {
    let world = World::new();
    fs::write(world.dir.path().join("work"), WORK).unwrap();
    world
}

/// A job that has started `work`, and a successor that fails if that is still running.
fn contest(world: &World, options: &str, script: &str) -> (Process, Process) {
    let holder = world.run(&format!("--lease 3s {options} x"), script);
    world.await_pid("child");
    (holder, world.run("x", SUCCESSOR))
}

#[test]
fn work_under_timeout_is_stopped_at_max_hold() {
    let world = world();
    let (holder, successor) = contest(&world, "--max-hold 2s", "timeout 60 sh work; echo done");
    successor.exits(0);
    holder.exits(76).says("--max-hold").prints("");
    assert!(world.has("termed"));
}

#[test]
fn daemon_keeps_the_lock_and_hears_signals() {
    let world = world();
    let holder = world.call("run x -- setsid -f sh work");
    let daemon = world.await_pid("child");
    assert_eq!(world.attempt("x"), 75);
    holder.signal(Signal::TERM);
    world.await_line("termed");
    assert_eq!(world.attempt("x"), 75);
    kill_process(daemon, Signal::KILL).unwrap();
    holder.exits(0);
    assert_eq!(world.attempt("x"), 0);
}

#[test]
fn daemon_is_dead_before_the_lock_passes_on_when_the_wrapper_is_killed() {
    let world = world();
    let (holder, successor) = contest(&world, "", &format!("{DAEMON}; cat"));
    let watchdog = watchdog_of(&holder);
    holder.signal(Signal::KILL);
    successor.exits(0);
    wait_until("the watchdog exits", || state(watchdog).is_none());
}

#[test]
fn daemon_is_dead_before_the_lock_passes_on_when_the_wrapper_is_stopped() {
    let world = world();
    let (holder, successor) = contest(&world, "", &format!("{DAEMON}; cat"));
    holder.signal(Signal::STOP);
    successor.exits(0);
    assert_eq!(world.await_line("termed"), "term");
    holder.signal(Signal::CONT);
    holder.exits(76).says("lost");
}

#[test]
fn daemon_is_dead_before_the_lock_passes_on_when_the_watchdog_is_killed() {
    let world = world();
    let (holder, successor) = contest(&world, "", &format!("{DAEMON}; cat"));
    kill_process(watchdog_of(&holder), Signal::KILL).unwrap();
    successor.exits(0);
    holder.exits(71).says("watchdog");
    assert_eq!(world.await_line("termed"), "term");
}

#[test]
fn daemon_of_a_nested_run_gets_one_term_and_is_dead_before_the_outer_lock_passes_on() {
    let world = world();
    let nested = format!(r#""$REDBATON" run y -- {DAEMON}; cat"#);
    let (holder, successor) = contest(&world, "", &nested);
    holder.signal(Signal::STOP);
    successor.exits(0);
    assert_eq!(world.await_line("termed"), "term");
}

#[test]
fn daemon_that_keeps_forking_and_exiting_is_caught() {
    let world = world();
    let hop = "trap '' TERM; echo >>hops; [ -e hop ] && [ $1 -gt 0 ] && sh hop $(($1 - 1)) &";
    fs::write(world.dir.path().join("hop"), hop).unwrap();
    let holder = world.call("run --lease 1s --max-hold 0.5 x -- setsid -f sh hop 20000");
    holder.exits(76);
    let hops = fs::read(world.dir.path().join("hops")).unwrap().len();
    assert!((2..20_000).contains(&hops), "{hops} hops");
}

#[test]
fn child_that_the_wrapper_inherited_is_no_part_of_the_job() {
    let world = world();
    let script = r#"sh work & exec "$0" --url "$1" run x -- sh -c 'echo held; cat'"#;
    let mut shell = Command::new("sh");
    let holder =
        Process::start(shell.args(["-c", script, BINARY, &world.url]).current_dir(&world.dir));
    let bystander = world.await_pid("child");
    holder.await_stdout("held");
    kill_process(watchdog_of(&holder), Signal::KILL).unwrap();
    holder.exits(71);
    assert!(state(bystander).is_some() && !world.has("termed"));
}

#[test]
fn group_only_neither_awaits_nor_stops_a_daemon() {
    for (options, rest, status) in [("", "true", 0), ("--max-hold 1s", "cat", 76)] {
        let world = world();
        let holder = world.run(&format!("--group-only {options} x"), &format!("{DAEMON}; {rest}"));
        let daemon = world.await_pid("child");
        holder.exits(status);
        assert_eq!(world.attempt("x"), 0);
        assert!(state(daemon).is_some() && !world.has("termed"));
    }
}
