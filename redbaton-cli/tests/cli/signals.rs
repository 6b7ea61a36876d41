//! Signals sent to the wrapper.

use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::world::{BINARY, Process, World, state, wait_until};

const SIGNALS: [(Signal, &str); 4] =
    [(Signal::INT, "INT"), (Signal::TERM, "TERM"), (Signal::HUP, "HUP"), (Signal::QUIT, "QUIT")];

#[test]
fn signal_while_waiting_leaves_the_queue_and_exits() {
    let world = World::new();
    let _holder = world.hold("x");
    for (signal, _) in SIGNALS {
        let waiter = world.queue("--label the-waiter x", "echo ran");
        wait_until("the waiter has a ticket", || world.stores("the-waiter"));
        waiter.signal(signal);
        waiter.exits(128 + signal.as_raw()).prints("");
        assert!(!world.stores("the-waiter"));
    }
}

#[test]
fn signal_at_the_grant_ends_the_waiter_or_its_job_and_frees_the_lock() {
    let world = World::new();
    for (signal, _) in SIGNALS {
        let proxy = world.server.proxy();
        let holder = world.hold("x");
        let waiter = world.queue(&format!("--url {} x", proxy.url()), "exec sleep 120");
        proxy.hold_replies();
        holder.release();
        wait_until("the grant is on its way", || proxy.held_bytes() > 0);
        waiter.signal(signal);
        proxy.resume();
        waiter.exits(128 + signal.as_raw());
        assert_eq!(world.attempt("x"), 0);
    }
}

#[test]
fn signal_while_running_reaches_the_job_which_keeps_the_lock_until_it_ends() {
    let world = World::new();
    for (signal, name) in SIGNALS {
        let script = format!(
            "trap 'echo caught; cat; exit 0' {name}; echo ready; while :; do sleep 0.1; done"
        );
        let holder = world.run("x", &script);
        holder.await_stdout("ready");
        holder.signal(signal);
        holder.await_stdout("caught");
        assert_eq!(world.attempt("x"), 75);
        holder.release();
        assert_eq!(world.attempt("x"), 0);
    }
}

#[test]
fn signal_reaches_the_whole_group_even_if_it_is_stopped() {
    let world = World::new();
    let holder = world.run("x", "sh -c 'echo $$ >child; exec sleep 120' & wait");
    let child = world.await_pid("child");
    kill_process(child, Signal::STOP).unwrap();
    wait_until("the child is stopped", || state(child) == Some('T'));
    holder.signal(Signal::TERM);
    holder.exits(143);
    assert_eq!(state(child), None);
}

#[test]
fn nohup_covers_the_waiter_and_the_job() {
    let world = World::new();
    let holder = world.hold("x");
    let mut nohup = Command::new("nohup");
    nohup.args([BINARY, "--url", &world.server.url()]);
    let waiter =
        Process::start(nohup.args(["run", "x", "--", "sh", "-c", "kill -HUP $$; echo ran"]));
    waiter.await_stderr("waiting for");
    waiter.signal(Signal::HUP);
    holder.release();
    waiter.exits(0).prints("ran\n");
}
