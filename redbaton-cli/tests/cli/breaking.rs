//! `break`.

use redbaton::Client;
use redbaton::blocking::Block;

use crate::world::{World, state};

/// Breaks a stuck job's lock, and repeats the command once another has it.
pub(crate) fn break_twice<S>(world: &World<S>) {
    let stuck = world.run("stuck", "echo $$ >job; exec cat");
    let job = world.await_pid("job");
    let next = world.queue("stuck", "echo held; cat");
    let words = format!("break stuck --token {}", world.json("ls stuck")[0]["holders"][0]["token"]);

    world.call(&words).exits(0).says("broke");
    next.await_stdout("held");
    assert_eq!(state(job), None);
    let told = stuck.exits(76).says("someone broke it").stderr;
    assert_eq!(told.lines().count(), 1, "{told}");

    world.call(&words).exits(76).says("nothing changed");
    assert_eq!(world.json("status stuck")["holders"][0]["broken"], false);
    next.release();
}

#[test]
fn holder_stops_before_the_next_is_served_and_a_stale_token_is_refused() {
    break_twice(&World::new());
}

#[test]
fn without_a_token_it_shows_the_holder_and_asks() {
    let world = World::new();
    world.call("break x").exits(76).says("no holder");
    let holder = world.hold("--label nightly x");
    for answer in ["", "\n", "no\n"] {
        world.call("break x").answer(answer).exits(1).shows("nightly").says("nothing changed");
    }
    assert_eq!(world.json("status x")["holders"][0]["broken"], false);
    world.call("break x").answer("Y\n").exits(0);
    holder.exits(76);
}

#[test]
fn holder_that_came_during_the_question_is_spared() {
    let world = World::new();
    let first = world.hold("x");
    let question = world.call("break x");
    question.await_stderr("[y/N]");
    first.release();
    let second = world.hold("x");
    question.answer("yes\n").exits(76);
    second.release();
}

#[test]
fn one_of_several_holders_is_chosen_by_its_token() {
    let world = World::new();
    let [first, second] = [(); 2].map(|()| world.hold("--limit 2 x"));
    let token = &world.json("status x")["holders"][1]["token"];
    world.call("break x").answer("y\n").exits(1);
    world.call("break x").answer(&format!("{token}\n")).exits(0);
    second.exits(76);
    first.release();
}

#[test]
fn holder_that_does_not_let_go_is_told_and_outwaited() {
    let mut world = World::without_init(&[]);
    world.url += "?max_lease=3s";
    let client = Client::force_init(&world.url).block().unwrap();
    let guard = client.mutex("deaf").lock().block().unwrap();
    world.call("acquire --lifetime 1h detached").exits(0);
    for name in ["deaf", "detached"] {
        world.call(&format!("break {name}")).answer("y\n").exits(0);
    }
    world.call("run deaf detached -- true").exits(0);
    assert!(!guard.is_held());
}
