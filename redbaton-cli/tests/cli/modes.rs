//! Shared locks, semaphores, several names and once per period.

use crate::world::{World, wait_until};

#[test]
fn shared_jobs_overlap_and_exclude_an_exclusive_one() {
    let world = World::new();
    let readers = [world.hold("-s x"), world.hold("--shared x")];
    assert_eq!(world.attempt("x"), 75);
    assert_eq!(world.attempt("-s --exclusive x"), 75);
    assert_eq!(world.attempt("-x -s x"), 0);
    let writer = world.queue("x", "true");
    for reader in readers {
        reader.release();
    }
    writer.exits(0);

    let writer = world.hold("x");
    let reader = world.queue("-s x", "true");
    writer.release();
    reader.exits(0);
}

#[test]
fn semaphore_admits_permits_up_to_its_limit() {
    let world = World::new();
    let holder = world.hold("--limit 3 --permits 2 x");
    assert_eq!(world.attempt("--limit 3 x"), 0);
    assert_eq!(world.attempt("--limit 3 --permits 2 x"), 75);
    let waiter = world.queue("--limit 3 --permits 3 x", "true");
    holder.release();
    waiter.exits(0);
}

#[test]
fn another_limit_or_kind_for_a_name_in_use_is_an_error() {
    let world = World::new();
    let _holder = world.hold("--limit 3 x");
    world.run("--limit 4 x", "true").exits(2).says("limit");
    world.run("x", "true").exits(2).says("semaphore");
}

#[test]
fn several_names_are_taken_all_or_nothing() {
    let world = World::new();
    let holder = world.hold("b");
    assert_eq!(world.attempt("a b c"), 75);
    assert_eq!(world.attempt("a c"), 0);
    let waiter = world.queue("c b a", "echo held; cat");
    holder.release();
    waiter.await_stdout("held");
    assert_eq!(["a", "b", "c"].map(|name| world.attempt(name)), [75; 3]);
    waiter.release();
}

#[test]
fn several_names_are_numbered_as_typed() {
    let world = World::new();
    let output = world.call("run z a z -- env").exits(0).stdout;
    let value = |suffix: &str| {
        let prefix = format!("REDBATON_{suffix}=");
        output.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap()
    };
    assert_eq!(["NAME", "NAME_1", "NAME_2", "NAME_3"].map(value), ["z", "z", "a", "z"]);
    assert_eq!(value("TOKEN_1"), value("TOKEN_3"));
    assert!(["TOKEN_1", "TOKEN_2"].map(value).contains(&value("TOKEN")));
}

#[test]
fn nested_job_sees_only_its_own_names() {
    let world = World::new();
    let inner =
        r#""$REDBATON" run c -- sh -c 'echo $REDBATON_NAME $REDBATON_NAME_2 $REDBATON_TOKEN_2'"#;
    world.run("a b", inner).exits(0).prints("c\n");
}

#[test]
fn once_per_skips_as_not_acquired_even_after_a_failed_run() {
    let world = World::new();
    world.run("--once-per 366days x", "exit 7").exits(7);
    world.run("--once-per 366days x", "echo ran").exits(75).says("already ran").prints("");
    world.run("--once-per 366days -E 0 x", "echo ran").exits(0).prints("");
}

#[test]
fn once_per_runs_in_a_later_period_but_never_beside_the_previous_run() {
    let world = World::new();
    let previous = world.hold("--once-per 1s x");
    wait_until("only the previous run is in the way", || {
        let skipped = world.run("--once-per 1s x", "true").exits(75);
        skipped.stderr.contains(&format!("pid {}", previous.child.id()))
    });
    previous.release();
    assert_eq!(world.attempt("--once-per 1s x"), 0);
}

#[test]
fn once_per_after_a_loss_of_data_says_that_the_job_may_have_run() {
    let world = World::without_init(&[]);
    let url = format!("--url {}?max_lease=1s&failover_overlap=0.2", world.server.url());
    let job = |option| {
        world.run(&format!("{url} --once-per 366d {option} x"), "echo ran$REDBATON_MAY_HAVE_RUN")
    };
    world.call(&format!("{url} init --force")).exits(0);
    job("--skip-if-unsure").exits(0).never_shows("may have run").prints("ran\n");
    world.server.flush();
    job("--skip-if-unsure").exits(75).says("may have run").prints("");
    job("-x").exits(0).says("may have run").prints("ran1\n");
}
