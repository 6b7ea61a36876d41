//! Taking turns, giving up, and sitting out a grace.

use std::fs;

use crate::world::{Process, World};

#[test]
fn processes_take_turns() {
    let world = World::new();
    fs::write(world.dir.path().join("count"), "0\n").unwrap();
    let increment = "n=$(cat count); sleep 0.01; echo $((n + 1)) >count";
    for job in [(); 20].map(|()| world.run("x", increment)) {
        job.exits(0);
    }
    assert_eq!(world.await_line("count"), "20");
}

#[test]
fn busy_lock_exits_75_or_the_conflict_code_in_each_of_flocks_spellings() {
    let world = World::new();
    let _holder = world.hold("x");
    for options in
        ["-n", "--nb", "--nonblock", "--nonblocking", "-xn", "-w 0", "--wait 0.1", "--timeout 50ms"]
    {
        world.run(&format!("{options} x"), "echo ran").exits(75).says("not acquired").prints("");
    }
    world.run("-n -E 0 x", "echo ran").exits(0).prints("");
    world.run("-w 0.1 --conflict-exit-code 9 x", "echo ran").exits(9).prints("");
}

#[test]
fn long_wait_names_the_holder_and_its_program_but_not_its_arguments() {
    let world = World::new();
    let holder =
        Process::start(world.command("run x -- /bin/sh -c").arg("echo held; cat # hunter2"));
    holder.await_stdout("held");
    let waiter = world.queue("-w 1m x", "echo ran");
    assert!(!world.stores("hunter2") && !world.stores("/bin/sh"));
    let pid = holder.child.id().to_string();
    holder.release();
    waiter.exits(0).says(&pid).says("sh").never_shows("hunter2").prints("ran\n");
}

#[test]
fn label_is_shown_to_others() {
    let world = World::new();
    let _holder = world.hold("--label nightly-backup x");
    world.run("-n x", "true").exits(75).says("nightly-backup");
}

#[test]
fn grace_is_waited_out_and_explained_even_by_a_try() {
    let world = World::without_init(&[]);
    let jobs = ["", "-n", "-w0", "--once-per=1h"].map(|option| {
        let url = format!(
            "{}?namespace=n{}&max_lease=3s&failover_overlap=1s",
            world.server.url(),
            option.len()
        );
        world.run(&format!("--url {url} {option} x"), "echo ran")
    });
    for job in jobs {
        job.exits(0).says("grace").never_shows("busy").prints("ran\n");
    }
}

#[test]
fn wait_limit_ends_in_a_grace_and_init_does_not_shorten_it() {
    let world = World::without_init(&[]);
    let url = format!("--url {}?failover_overlap=10m", world.server.url());
    world.run(&format!("{url} -w 0.2 x"), "echo ran").exits(75).says("grace").prints("");
    world.call(&format!("{url} init --force")).exits(0).says("grace");
}

#[test]
fn refused_subscriptions_are_warned_of_and_waiting_still_works() {
    let world = World::new();
    world.server.query::<()>(&["ACL", "SETUSER", "default", "-@pubsub"]);
    let holder = world.hold("x");
    let waiter = world.queue("x", "echo ran");
    holder.release();
    waiter.exits(0).says("poll").prints("ran\n");
}

#[test]
fn init_on_a_server_that_has_just_started_waits_and_says_why() {
    let world = World::without_init(&[]);
    let url = format!("--url {}?max_lease=5s&failover_overlap=1s", world.server.url());
    world.call(&format!("{url} init")).exits(0).says("restarted").says("is ready");
    world.call(&format!("{url} init")).exits(0).says("is ready").never_shows("grace");
    world.run(&format!("{url} -n x"), "echo ran").exits(0).never_shows("grace").prints("ran\n");
}
