//! What each side can rely on from the other, on every topology.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use redbaton::blocking::Block;
use redbaton::{Client, Error, Guard};
use rig::wait_until;

use crate::actor::Actor;
use crate::case::{Case, check, check_redisson};
use crate::peer::Program;
use crate::site::{SINGLE, Site};
use crate::{LONG_LEASE, MOMENT, PATIENCE, SHORT_LEASE};

fn every_lock_both_ways() -> impl Iterator<Item = Case> {
    Site::all().into_iter().flat_map(|site| Case::locks(&site)).flat_map(Case::both_ways)
}

#[test]
fn contention_loses_no_update_and_starves_neither_side() {
    const GOAL: u32 = 20;
    let contend = |case: &Case| {
        let _creator = case.actors(LONG_LEASE);
        let (counter, grants) = (&AtomicU32::new(0), &[const { AtomicU32::new(0) }; 2]);
        let started = Instant::now();
        // The side that is ahead presses on until the other has had its share.
        let work = &|actor: Actor, own_grants: &AtomicU32| {
            while grants.iter().any(|count| count.load(SeqCst) < GOAL) {
                assert!(started.elapsed() < PATIENCE, "{case}: starved at {grants:?}");
                actor.run("lock");
                let before = counter.load(SeqCst);
                thread::sleep(Duration::from_millis(2));
                counter.store(before + 1, SeqCst);
                own_grants.fetch_add(1, SeqCst);
                actor.run("unlock");
            }
        };
        thread::scope(|scope| {
            for (side, own_grants) in [case.first, case.second].into_iter().zip(grants) {
                // Readers would not exclude each other.
                for _ in 0..if side.kind == "read" { 1 } else { 4 } {
                    // Redisson can miss a writer's release, and then sleeps out the lease.
                    scope.spawn(move || work(case.actor(side, SHORT_LEASE), own_grants));
                }
            }
        });
        println!("{case}: {grants:?} grants");
        assert_eq!(counter.load(SeqCst), grants[0].load(SeqCst) + grants[1].load(SeqCst));
    };
    Site::all().iter().for_each(|site| check(Case::locks(site), contend));
}

#[test]
fn each_side_wakes_the_other() {
    for site in Site::all() {
        let cases = Case::locks(&site).into_iter().chain(Case::redisson(&site, "latch", "latch"));
        check(cases.flat_map(Case::both_ways), |case| assert_prompt(case, || wake_up_time(case)));
    }
}

#[test]
fn rust_is_woken_as_promptly_after_an_unsubscription() {
    let [.., sharded] = Site::all();
    let case = Case::new(&sharded, "rlock", Program::Redisson4, "rlock").reversed();
    let pattern = format!("*{{{}}}", case.name);
    wake_up_time(&case);
    assert_prompt(&case, || {
        wait_until("Rust has unsubscribed", || sharded.channels("CHANNELS", &pattern) == 0);
        wake_up_time(&case)
    });
}

/// The middle step of moving a fleet to native locks.
#[test]
fn a_holder_of_both_locks_excludes_old_and_new_services() {
    check(Site::all().iter().flat_map(|site| Case::redisson(site, "rlock", "rlock")), |case| {
        let url = format!("{}?namespace=for-{}", case.site.url, case.name);
        let [moving, moved] = [(); 2].map(|()| Client::force_init(&url).block().unwrap());
        let java = case.actor(case.second, LONG_LEASE);
        let old = moving.foreign().rlock(&case.name).lock().block().unwrap();
        let new = moving.mutex(&case.name).lock().block().unwrap();
        assert_eq!(java.ask("try"), "busy");
        assert!(matches!(moved.mutex(&case.name).try_lock().block(), Err(Error::Busy { .. })));

        new.unlock().block().unwrap();
        old.unlock().block().unwrap();
        java.run("try");
        java.run("unlock");
    });
}

#[test]
fn names_with_braces_meet_on_the_same_keys_and_channels() {
    for site in Site::all() {
        // In a cluster, Redisson itself fails on braces that are not a hash tag, and on a latch's.
        let prefixes =
            if site.is_cluster() { &["{tag}ü"][..] } else { &["{tag}ü", "{", "}", "{}"] };
        let latches =
            Case::redisson(&site, "latch", "latch").into_iter().filter(|_| !site.is_cluster());
        let cases = Case::locks(&site).into_iter().chain(latches).flat_map(Case::both_ways);
        check(cases, |case| {
            for prefix in prefixes {
                wake_up_time(&Case { name: format!("{prefix}{}", case.name), ..case.clone() });
            }
        });
    }
}

/// Load can delay any one trial, so the bound applies to the best.
fn assert_prompt(case: &Case, trial: impl Fn() -> Duration) {
    let poll = match (case.second.kind, case.second.program) {
        ("plain", Program::RedisPy) => 100,
        ("plain", _) => 50,
        _ => 0,
    };
    let bound = Duration::from_millis(50 + poll);
    let mut times: Vec<_> = (0..3).map(|_| trial()).collect();
    while times.iter().all(|time| *time >= bound) {
        assert!(times.len() < 20, "never woken within {bound:?}: {times:?}");
        times.push(trial());
    }
    println!("{case}: woken in {times:?}");
}

/// From asking the first side to release until the second reports its grant.
fn wake_up_time(case: &Case) -> Duration {
    static STOPWATCH: Mutex<()> = Mutex::new(());
    let is_latch = case.first.kind == "latch";
    let [hold, wait, release] =
        if is_latch { ["create", "await", "count_down"] } else { ["lock", "lock", "unlock"] };
    let [holder, waiter] = case.actors(LONG_LEASE);
    holder.run(hold);
    // This also gets the waiter connected before the clock starts.
    let (probe, answer) = if is_latch { ("count", "1") } else { ("try", "busy") };
    assert_eq!(waiter.ask(probe), answer);
    waiter.send(wait);
    waiter.assert_waits(MOMENT);

    // Releases take turns so as not to delay each other, except where the waiter only polls.
    let turn = (case.first.kind != "plain").then(|| STOPWATCH.lock());
    let started = Instant::now();
    holder.send(release);
    waiter.finish();
    let time = started.elapsed();
    drop(turn);

    assert!(time < Duration::from_secs(5), "a message was missed: woken after {time:?}");
    holder.finish();
    waiter.run(release);
    time
}

#[test]
fn renewal_holds_for_three_leases() {
    check(every_lock_both_ways().filter(Case::is_leased), |case| {
        let [holder, waiter] = case.actors(SHORT_LEASE);
        holder.run("lock");
        waiter.send("lock");
        waiter.assert_waits(3 * SHORT_LEASE);
        holder.run("unlock");
        waiter.finish();
        waiter.run("unlock");
    });
}

#[test]
fn a_killed_holder_frees_what_has_a_lease() {
    let doomed = Program::ALL.map(Program::start);
    let start = |case: Case| {
        let [_, waiter] = case.actors(SHORT_LEASE);
        let peer = doomed[case.first.program as usize].clone();
        let holder = Actor::start(peer, &case.site, SHORT_LEASE, case.first.kind, &case.name);
        holder.run("lock");
        waiter.send("lock");
        (case, holder, waiter)
    };
    let mut waits: Vec<_> = every_lock_both_ways().map(start).collect();
    waits.iter().for_each(|(_, _, waiter)| waiter.assert_waits(Duration::ZERO));

    doomed.iter().for_each(|peer| peer.kill());
    waits.sort_by_key(|(case, ..)| !case.is_leased());
    for (case, _, waiter) in waits {
        println!("{case}");
        if case.is_leased() {
            waiter.finish();
            waiter.run("unlock");
        } else {
            waiter.assert_waits(Duration::ZERO);
        }
    }
}

#[test]
fn a_reentered_lock_is_held_until_its_last_release() {
    check_redisson(&["rlock", "fair", "fenced", "write", "read"], |case| {
        let [holder, other] = case.actors(LONG_LEASE);
        let other = if case.first.kind == "read" { other.with_kind("write") } else { other };
        holder.run("lock");
        holder.run("try");
        for _ in 0..2 {
            assert_eq!(other.ask("try"), "busy");
            holder.run("unlock");
        }
        other.run("try");
        other.run("unlock");
    });
}

#[test]
fn a_fair_lock_serves_both_sides_in_order_of_arrival() {
    let cases = Site::all().into_iter().flat_map(|site| Case::redisson(&site, "strict", "fair"));
    check(cases.flat_map(Case::both_ways), |case| {
        let queue = [case.first, case.second, case.first, case.second, case.second, case.first];
        let queue = queue.map(|side| case.actor(side, LONG_LEASE));
        let client = case.site.connect();
        queue[0].run("lock");
        for (ahead, actor) in queue[1..].iter().enumerate() {
            actor.send("lock");
            wait_until("it has queued", || {
                client.status(&case.name).block().unwrap().unwrap().waiters.len() > ahead
            });
        }
        for pair in queue.windows(2) {
            pair[0].run("unlock");
            pair[1].finish();
        }
        queue[5].run("unlock");
    });
}

#[test]
fn tokens_rise_across_both_sides() {
    check_redisson(&["fenced"], |case| {
        let actors = case.actors(LONG_LEASE);
        let draw = |actor: &Actor| (actor.run("lock"), actor.run("unlock")).0;
        let tokens = [0, 0, 1, 1, 0, 1].map(|side| draw(&actors[side]));
        assert!(tokens[0] > 0 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
    });
}

#[test]
fn a_downgraded_lock_admits_readers_and_no_writer() {
    let cases = Site::all().into_iter().flat_map(|site| Case::redisson(&site, "write", "write"));
    check(cases.flat_map(Case::both_ways), |case| {
        let [holder, writer] = case.actors(SHORT_LEASE);
        let reader = case.actor(case.second, SHORT_LEASE).with_kind("read");
        holder.run("lock");
        writer.send("lock");
        writer.assert_waits(MOMENT);
        holder.run("downgrade");
        // A reader that leaves deletes the lock unless it sees another's hold key alive.
        for _ in 0..2 {
            reader.run("lock");
            reader.run("unlock");
            writer.assert_waits(SHORT_LEASE + MOMENT);
        }
        holder.run("unlock");
        writer.finish();
        writer.run("unlock");
    });
}

#[test]
fn permits_are_counted_alike() {
    check_redisson(&["semaphore", "expirable"], |case| {
        let actor = |side, count| case.actor(side, LONG_LEASE).with_count(count);
        assert_eq!(actor(case.first, 5).run("create"), 1);
        assert_eq!(actor(case.second, 9).run("create"), 0);
        let (three, two) = (actor(case.first, 3), actor(case.second, 2));
        three.run("lock");
        assert_eq!(two.run("count"), 2);
        two.run("try");
        assert_eq!(two.ask("try"), "busy");
        three.run("unlock");
        assert_eq!(two.run("count"), 3);
        two.run("unlock");
        assert_eq!(three.run("count"), 5);
    });
}

#[test]
fn a_latch_opens_on_the_last_arrival_from_either_side() {
    check_redisson(&["latch"], |case| {
        let [first, second] = case.actors(LONG_LEASE).map(|actor| actor.with_count(41));
        assert_eq!((first.run("create"), second.run("create")), (1, 0));
        let waiters = case.actors(LONG_LEASE);
        waiters.iter().for_each(|waiter| waiter.send("await"));
        for _ in 0..20 {
            first.send("count_down");
            second.run("count_down");
            first.finish();
        }
        assert_eq!((first.run("count"), second.run("count")), (1, 1));
        waiters.iter().for_each(|waiter| waiter.assert_waits(MOMENT));
        second.run("count_down");
        waiters.iter().for_each(|waiter| _ = waiter.finish());
    });
}

#[test]
fn one_client_waits_on_ten_thousand_names_that_java_holds() {
    const NAMES: u32 = 10_000;
    for case in Site::all().iter().flat_map(|site| Case::redisson(site, "rlock", "many")) {
        let java = case.actor(case.second, LONG_LEASE).with_count(NAMES);
        let client = case.site.connect();
        java.run("lock");

        let wait = |i| client.rlock(format!("{}/{i}", case.name)).lock().lease(LONG_LEASE);
        let waits = try_join_all((0..NAMES).map(|i| wait(i).timeout(2 * PATIENCE).into_future()));
        let waits = thread::spawn(|| waits.block());
        let pattern = format!("*{{{}/*", case.name);
        wait_until("all are subscribed", || case.site.channels("CHANNELS", &pattern) == NAMES);
        assert!(!waits.is_finished(), "{case}");

        java.run("unlock");
        let guards = waits.join().unwrap().unwrap();
        assert!(guards.iter().all(Guard::is_held), "{case}");
    }
}

/// Otherwise the two cluster sites would test the same thing.
#[test]
fn redisson_listens_to_the_family_of_channels_that_the_site_names() {
    let server_can_shard = SINGLE.try_query::<()>(&["PUBSUB", "SHARDCHANNELS"]).is_ok();
    for case in Site::all().iter().flat_map(|site| Case::redisson(site, "rlock", "rlock")) {
        let [rust, java] = case.actors(LONG_LEASE);
        rust.run("lock");
        java.send("lock");
        let sharded = server_can_shard && case.site.topology == "sharded";
        let family = if sharded { "SHARDCHANNELS" } else { "CHANNELS" };
        let pattern = format!("*{{{}}}", case.name);
        wait_until("Java has subscribed", || case.site.channels(family, &pattern) == 1);
        rust.run("unlock");
        java.finish();
    }
}
