//! Telling what a name holds, and refusing what cannot work.

use std::collections::BTreeSet;

use redbaton::Error;
use redbaton::blocking::Block;
use redbaton::foreign::Format;

use crate::actor::Actor;
use crate::case::{Case, check};
use crate::site::{SINGLE, Site};
use crate::{LONG_LEASE, LONGEST_RWLOCK_LEASE, PATIENCE};

/// Kinds in one row are stored alike.
const FORMATS: [&[&str]; 4] = [
    &["rlock", "fair", "fenced"],
    &["read", "write"],
    &["semaphore", "expirable", "latch"],
    &["plain"],
];

fn occupy(case: &Case) -> Actor {
    let java = case.actor(case.second, LONG_LEASE);
    if FORMATS[2].contains(&case.second.kind) {
        case.actor(case.second, LONG_LEASE).with_count(3).run("create");
    }
    if case.second.kind != "latch" {
        java.run("lock");
    }
    java
}

#[test]
fn a_name_in_another_format_is_refused_and_left_alone() {
    for theirs in FORMATS.concat() {
        let others = FORMATS.iter().filter(|format| !format.contains(&theirs));
        let cases = others
            .flat_map(|format| *format)
            .flat_map(|ours| Case::redisson(&Site::single(), ours, theirs));
        check(cases, |case| {
            let _java = occupy(case);
            let stored = || {
                let keys =
                    SINGLE.query::<BTreeSet<String>>(&["KEYS", &format!("*{{{}}}*", case.name)]);
                (keys, SINGLE.query::<Vec<u8>>(&["DUMP", &case.name]))
            };
            let (before, rust) = (stored(), case.actor(case.first, LONG_LEASE));
            let verbs = match case.first.kind {
                "latch" => &["create", "count", "count_down", "await"][..],
                "semaphore" | "expirable" => &["create", "count", "try", "lock"],
                _ => &["try", "lock"],
            };
            for verb in verbs {
                let reply = rust.ask(verb);
                assert!(reply.starts_with("error Invalid"), "{verb}: {reply}");
            }
            assert_eq!(stored(), before);
        });
    }
}

#[test]
fn status_shows_what_java_holds() {
    for (kind, format, holders, count) in [
        ("rlock", Format::Lock, 1, None),
        ("fenced", Format::FencedLock, 1, None),
        ("read", Format::RwLock, 1, None),
        ("write", Format::RwLock, 1, None),
        ("plain", Format::Plain, 1, None),
        ("semaphore", Format::Counter, 0, Some(2)),
        ("expirable", Format::ExpirableSemaphore, 0, Some(2)),
        ("latch", Format::Counter, 0, Some(3)),
    ] {
        check(Site::all().iter().flat_map(|site| Case::redisson(site, kind, kind)), |case| {
            let client = case.site.connect();
            assert_eq!(client.status(&case.name).block(), Ok(None));
            let _java = occupy(case);
            let status = client.status(&case.name).block().unwrap().unwrap();
            assert_eq!(
                (status.format, status.holders.len(), status.count),
                (format, holders, count)
            );
            assert_eq!(status.lease_left.is_some(), holders > 0);
            assert_eq!(status.token.is_some(), kind == "fenced");
        });
    }
}

#[test]
fn a_cluster_refuses_a_name_whose_keys_would_scatter() {
    let [.., cluster] = Site::all();
    let client = cluster.connect();
    for name in ["a{b", "a}b", "a{}b"] {
        let outcome = client.fair_lock(name).lock().timeout(PATIENCE).block();
        assert!(matches!(outcome, Err(Error::Invalid(_))), "{name}: {outcome:?}");
    }
}

#[test]
fn a_read_lease_that_java_could_cut_short_is_refused() {
    let client = Site::single().connect();
    let both = client.rlock("first").lock().and(client.rwlock("second").read());
    for attempt in [client.rwlock("second").read(), both] {
        let outcome = attempt.lease(2 * LONGEST_RWLOCK_LEASE).block();
        assert!(matches!(&outcome, Err(Error::Invalid(why)) if why.contains("30s")), "{outcome:?}");
    }
}
