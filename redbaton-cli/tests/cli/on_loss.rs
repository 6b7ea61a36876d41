//! `--on-loss`, for work that no signal reaches.

use rustix::process::{Signal, kill_process};

use crate::safety::watchdog_of;
use crate::world::{Process, World, state};

/// Slow enough that a successor would overtake it, if it were not awaited.
const HOOK: &str = "sleep 0.2; echo $REDBATON_NAME $REDBATON_TOKEN >>stopped; echo from the hook";
const JOB: &str = "echo $REDBATON_NAME $REDBATON_TOKEN >started; exec cat";

fn start(world: &World, options: &str, hook: &str, job: &str) -> Process {
    let mut command = world.command(&format!("run --lease 4s {options} x --on-loss"));
    Process::start(command.args([hook, "--", "sh", "-c", job]).env("HOOK", HOOK).env("JOB", JOB))
}

/// Checks that after `fault` the hook has run once, with the job's variables, by the next grant.
fn hook_precedes_the_successor(options: &str, fault: impl FnOnce(&World, &Process)) -> Process {
    let world = World::new();
    let holder = start(&world, options, HOOK, JOB);
    world.await_line("started");
    fault(&world, &holder);
    world.run("x", "cmp started stopped").exits(0);
    holder
}

#[test]
fn runs_at_max_hold_and_writes_to_stderr() {
    for options in ["--max-hold 1s", "--max-hold 1s --group-only"] {
        hook_precedes_the_successor(options, |_, _| {}).exits(76).says("from the hook").prints("");
    }
}

#[test]
fn runs_when_the_lock_is_broken() {
    let holder = hook_precedes_the_successor("", |world, _| {
        world.call("break x").answer("y\n").exits(0);
    });
    holder.exits(76);
}

#[test]
fn runs_when_the_wrapper_is_killed() {
    hook_precedes_the_successor("", |_, holder| holder.signal(Signal::KILL));
}

#[test]
fn runs_when_the_wrapper_is_stopped() {
    let holder = hook_precedes_the_successor("", |_, holder| holder.signal(Signal::STOP));
    holder.signal(Signal::CONT);
    holder.exits(76);
}

#[test]
fn runs_when_the_watchdog_is_killed() {
    let holder = hook_precedes_the_successor("", |_, holder| {
        kill_process(watchdog_of(holder), Signal::KILL).unwrap();
    });
    holder.exits(71);
}

#[test]
fn runs_when_an_enclosing_run_is_stopped_or_killed() {
    for signal in [Signal::STOP, Signal::KILL] {
        let world = World::new();
        let inner = r#""$REDBATON" run y --on-loss "$HOOK" -- sh -c "$JOB""#;
        let outer = start(&world, "", "true", inner);
        world.await_line("started");
        outer.signal(signal);
        world.run("x", "cmp started stopped").exits(0);
    }
}

#[test]
fn does_not_run_for_a_job_that_ends_or_is_signalled() {
    let world = World::new();
    start(&world, "", HOOK, "exit 7").exits(7);
    let holder = start(&world, "", HOOK, JOB);
    world.await_line("started");
    holder.signal(Signal::TERM);
    holder.exits(143);
    assert!(!world.has("stopped"));
}

#[test]
fn failure_is_reported() {
    let world = World::new();
    start(&world, "--max-hold 0.5", "exit 3", JOB).exits(76).says("--on-loss failed");
}

#[test]
fn is_killed_if_it_would_outlast_the_lease() {
    let world = World::new();
    let holder = start(&world, "--max-hold 0.5", "echo $$ >hook; exec sleep 120", JOB);
    let hook = world.await_pid("hook");
    holder.exits(76).says("--on-loss did not end");
    assert_eq!(state(hook), None);
}
