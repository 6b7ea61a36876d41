//! What the Rust side has that the other clients lack. They are the witnesses.

use std::time::{Duration, Instant};

use rig::{Proxy, wait_until};

use crate::actor::Actor;
use crate::case::{Case, check};
use crate::site::{SINGLE, Site};
use crate::{LONG_LEASE, LONGEST_RWLOCK_LEASE, MOMENT, SHORT_LEASE};

/// Puts Rust behind a proxy, already connected and with its scripts loaded.
fn proxied(case: &Case, lease: Duration) -> (Proxy, Actor, Actor) {
    let proxy = SINGLE.proxy();
    let rust =
        Case { site: Site::new("single", proxy.url()), ..case.clone() }.actor(case.first, lease);
    let [_, other] = case.actors(lease);
    rust.run("lock");
    rust.run("unlock");
    (proxy, rust, other)
}

fn assert_becomes_free(witness: &Actor) {
    let started = Instant::now();
    wait_until("the lock is free", || witness.ask("try") != "busy");
    assert!(started.elapsed() < LONGEST_RWLOCK_LEASE / 2, "it expired instead");
    witness.run("unlock");
}

#[test]
fn a_dropped_guard_releases() {
    check(Case::locks(&Site::single()), |case| {
        let [rust, other] = case.actors(LONG_LEASE);
        rust.run("lock");
        assert_eq!(other.ask("try"), "busy");
        rust.run("drop");
        assert_becomes_free(&other);
    });
}

#[test]
fn a_cancelled_wait_leaves_nothing_in_the_way() {
    check(Case::locks(&Site::single()), |case| {
        let [rust, other] = case.actors(LONG_LEASE);
        other.run("lock");
        rust.send("lock");
        rust.assert_waits(MOMENT);
        rust.run("cancel");
        other.run("unlock");
        assert_becomes_free(&other);
    });
}

#[test]
fn a_grant_that_crosses_a_cancellation_is_returned() {
    check(Case::locks(&Site::single()), |case| {
        let (proxy, rust, other) = proxied(case, LONG_LEASE);
        proxy.hold_all_replies();
        rust.send("lock");
        wait_until("the grant is on its way", || proxy.held_bytes() > 0);
        assert_eq!(other.ask("try"), "busy");
        rust.run("cancel");
        proxy.resume();
        assert_becomes_free(&other);
    });
}

#[test]
fn a_holder_that_is_cut_off_hears_first_and_spares_its_successor() {
    check(Case::locks(&Site::single()).into_iter().filter(Case::is_leased), |case| {
        let (proxy, rust, other) = proxied(case, SHORT_LEASE);
        rust.run("lock");
        proxy.blackhole(true);
        other.run("lock");
        assert_eq!(rust.run("held"), 0);
        rust.run("lost");

        proxy.blackhole(false);
        assert!(rust.ask("unlock").starts_with("error Lost"));
        rust.send("lock");
        rust.assert_waits(SHORT_LEASE);
        other.run("unlock");
        rust.finish();
    });
}

#[test]
fn a_holder_hears_that_its_key_was_deleted() {
    let has_one_key = |case: &Case| !case.is_semaphore() && case.first.kind != "multi";
    check(Case::locks(&Site::single()).into_iter().filter(has_one_key), |case| {
        let [rust, other] = case.actors(SHORT_LEASE);
        rust.run("lock");
        SINGLE.query::<()>(&["DEL", &case.name]);
        other.run("try");
        rust.run("lost");
        rust.run("drop");
        assert_eq!(rust.ask("try"), "busy");
        other.run("unlock");
    });
}

/// Loses the reply to `verb`, so that it is sent again.
fn resend(proxy: &Proxy, rust: &Actor, verb: &str) {
    let connections = proxy.connections();
    proxy.cut_at_next_reply();
    rust.run(verb);
    assert!(proxy.connections() > connections, "nothing was resent");
}

#[test]
fn a_resent_acquire_or_release_applies_once() {
    check(Case::locks(&Site::single()), |case| {
        let (proxy, rust, other) = proxied(case, LONG_LEASE);
        resend(&proxy, &rust, "lock");
        assert_eq!(other.ask("try"), "busy");
        resend(&proxy, &rust, "unlock");
        other.run("try");
        assert_eq!(rust.ask("try"), "busy");
        other.run("unlock");
    });
}

#[test]
fn a_permit_is_taken_and_returned_once() {
    let cases = ["semaphore", "expirable"].map(|kind| Case::redisson(&Site::single(), kind, kind));
    check(cases.into_iter().flatten(), |case| {
        case.actor(case.second, LONG_LEASE).with_count(5).run("create");
        let (proxy, rust, java) = proxied(case, LONG_LEASE);
        resend(&proxy, &rust, "lock");
        assert_eq!(java.run("count"), 4);
        resend(&proxy, &rust, "unlock");
        assert_eq!(java.run("count"), 5);
    });
}

#[test]
fn a_permit_without_a_lease_returns_once_after_an_outage() {
    check(Case::redisson(&Site::single(), "semaphore", "semaphore"), |case| {
        let (proxy, rust, java) = proxied(case, SHORT_LEASE);
        rust.run("lock");
        proxy.blackhole(true);
        rust.run("lost");
        rust.run("drop");
        java.send("lock");
        java.assert_waits(SHORT_LEASE);
        proxy.blackhole(false);
        java.finish();
        assert_eq!(rust.run("count"), 0);
    });
}

#[test]
fn a_resent_count_down_counts_once() {
    check(Case::redisson(&Site::single(), "latch", "latch"), |case| {
        let proxy = SINGLE.proxy();
        let rust = Case { site: Site::new("single", proxy.url()), ..case.clone() }
            .actor(case.first, LONG_LEASE);
        let java = case.actor(case.second, LONG_LEASE).with_count(5);
        java.run("create");
        rust.run("count_down");
        resend(&proxy, &rust, "count_down");
        assert_eq!(java.run("count"), 3);
    });
}
