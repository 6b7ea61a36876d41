//! A job is dead before its lock passes on, and is otherwise left alone.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::world::{Process, World, state, wait_until};

/// A shell that notes TERM and exits, and its child, which only KILL stops.
const STUBBORN: &str = r#"
    trap 'echo >termed; exit' TERM
    sh -c 'trap "" TERM; echo $$ >child; exec sleep 120' &
    wait"#;

/// Fails if the stubborn child is still running.
pub(crate) const SUCCESSOR: &str = r#"! grep -qs '^State:.[^ZX]' "/proc/$(cat child)/status""#;

/// A stubborn job, and a successor that is queued behind it.
fn contest(world: &World, options: &str) -> (Process, Process) {
    let holder = world.run(&format!("--lease 3s {options} x"), STUBBORN);
    world.await_pid("child");
    (holder, world.queue("x", SUCCESSOR))
}

pub(crate) fn watchdog_of(wrapper: &Process) -> Pid {
    let pid = wrapper.child.id();
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    let watchdog = children.split_whitespace().find(|child| {
        fs::read(format!("/proc/{child}/cmdline")).unwrap().starts_with(b"baton-watchdog")
    });
    Pid::from_raw(watchdog.unwrap().parse().unwrap()).unwrap()
}

#[test]
fn whole_group_is_dead_before_the_lock_passes_on_when_the_server_is_cut_off() {
    let world = World::new();
    let proxy = world.server.proxy();
    let (holder, successor) = contest(&world, &format!("--url {}", proxy.url()));
    proxy.blackhole(true);
    successor.exits(0);
    holder.exits(76).says("lost").prints("");
    assert!(world.has("termed"));
}

#[test]
fn whole_group_is_dead_before_the_lock_passes_on_when_the_wrapper_is_killed() {
    let world = World::new();
    let (holder, successor) = contest(&world, "");
    let watchdog = watchdog_of(&holder);
    holder.signal(Signal::KILL);
    successor.exits(0);
    wait_until("the watchdog exits", || state(watchdog).is_none());
}

#[test]
fn whole_group_is_dead_before_the_lock_passes_on_when_the_wrapper_is_stopped() {
    let world = World::new();
    let (holder, successor) = contest(&world, "");
    holder.signal(Signal::STOP);
    successor.exits(0);
    assert!(world.has("termed"));
    holder.signal(Signal::CONT);
    holder.exits(76).says("lost");
}

#[test]
fn whole_group_is_dead_before_the_lock_passes_on_when_the_watchdog_is_killed() {
    let world = World::new();
    let (holder, successor) = contest(&world, "");
    kill_process(watchdog_of(&holder), Signal::KILL).unwrap();
    successor.exits(0);
    holder.exits(71).says("watchdog");
    assert!(world.has("termed"));
}

#[test]
fn whole_group_is_dead_before_the_lock_passes_on_at_max_hold() {
    let world = World::new();
    let (holder, successor) = contest(&world, "--max-hold 5s");
    successor.exits(0);
    holder.exits(76).says("--max-hold");
    assert!(world.has("termed"));
}

#[test]
fn nested_job_is_dead_before_the_outer_lock_passes_on() {
    let world = World::new();
    fs::write(world.dir.path().join("stubborn"), STUBBORN).unwrap();
    let outer = world.run("--lease 3s x", r#"exec "$REDBATON" run y -- sh stubborn"#);
    world.await_pid("child");
    let successor = world.queue("x", SUCCESSOR);
    outer.signal(Signal::STOP);
    successor.exits(0);
    assert!(world.has("termed"));
}

#[test]
fn flush_stops_the_job_with_term_and_then_kill() {
    let world = World::new();
    let holder = world.run("--lease 3s x", STUBBORN);
    let child = world.await_pid("child");
    world.server.flush();
    holder.exits(76).says("stopping the job");
    assert!(world.has("termed"));
    assert_eq!(state(child), None);
}

#[test]
fn healthy_job_is_undisturbed_for_three_leases_and_a_cut_connection() {
    let world = World::new();
    let proxy = world.server.proxy();
    let url = format!("--url {}?namespace=short&max_lease=3s", proxy.url());
    world.call(&format!("{url} init --force")).exits(0);
    let holder = world.run(&format!("{url} --max-hold 1h x"), "echo >started; sleep 9");
    world.await_line("started");
    proxy.cut();
    holder.exits(0).never_shows("stopping");
}

#[test]
fn processes_left_in_the_group_keep_the_lock_and_are_mentioned() {
    let world = World::new();
    let holder = world.run("x", "sleep 120 & echo $! >child; exit 7");
    holder.await_stderr("waiting for the processes that it left");
    assert_eq!(world.attempt("x"), 75);
    kill_process(world.await_pid("child"), Signal::TERM).unwrap();
    holder.exits(7);
    assert_eq!(world.attempt("x"), 0);
}

#[test]
fn watchdog_goes_with_a_wrapper_that_is_killed_while_waiting() {
    let world = World::new();
    let _holder = world.hold("x");
    let waiter = world.queue("x", "true");
    let watchdog = watchdog_of(&waiter);
    waiter.signal(Signal::KILL);
    wait_until("the watchdog exits", || state(watchdog).is_none());
}
