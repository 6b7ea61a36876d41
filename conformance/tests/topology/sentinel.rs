//! `redis+sentinel://`.

use std::time::{Duration, Instant};

use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::{Callers, Sentinels, Way, wait_until};

use crate::contest::Contest;
use crate::primitives::Primitives;
use crate::support::{LIMIT, brief, clients, get, order};

#[test]
fn every_primitive_lives_through_a_failover() {
    let group = Sentinels::start();
    let primitives =
        Primitives::take(&clients(&format!("{}?max_lease=6s&failover_overlap=200ms", group.url())));
    group.replica().catch_up_with(group.primary());
    group.failover();
    group.replica().stop();
    primitives.hand_over();
}

#[test]
fn a_long_lease_outlives_an_automatic_failover() {
    let group = Sentinels::detecting_in(Duration::from_secs(1));
    let [client, _] = clients(&format!("{}?max_lease={LIMIT:?}", group.url()));
    let guard = get(client.mutex("lock").lock().lease(LIMIT));
    group.replica().catch_up_with(group.primary());
    group.primary().stop();
    // No lease from the old primary reaches this far.
    let expiry = Instant::now() + LIMIT.mul_f64(0.95);
    wait_until("the successor renews it", || {
        assert!(guard.is_held());
        Instant::now() + guard.valid_for() > expiry
    });
}

#[test]
fn a_deposed_primary_that_still_answers_keeps_no_guard_valid() {
    let group = Sentinels::detecting_in(Duration::from_secs(1));
    let [holder, rival] = clients(&brief(&group.url()));
    let old = group.primary();
    old.relay.partition(Callers::Peers, Way::Both);
    let contest = Contest::begin(&holder, &rival, "lock");
    group.await_failover(old);
    contest.ends_in_loss();
    assert!(old.is_primary());
}

#[test]
fn a_frozen_primary_that_thaws_after_its_failover_is_not_believed() {
    let group = Sentinels::start();
    let [holder, rival] = clients(&brief(&group.url()));
    let old = group.primary();
    old.relay.partition(Callers::Peers, Way::Both);
    let contest = Contest::begin(&holder, &rival, "lock");
    old.freeze();
    group.failover();
    old.thaw();
    contest.ends_in_loss();
    Contest::begin(&holder, &rival, "lock").hand_over();
}

#[test]
fn a_failback_to_a_primary_that_never_learned_it_was_deposed_starts_a_grace() {
    let group = Sentinels::start();
    let [holder, rival] = clients(&brief(&group.url()));
    group.failover();
    let contest = Contest::begin(&holder, &rival, "lock");
    // Should the Sentinels find time to demote the old primary, it must not learn of the lock.
    group.primary().relay.partition(Callers::Peers, Way::Replies);
    group.failover();
    contest.ends_in_loss();
}

#[test]
fn a_guard_needs_a_majority_of_sentinels_and_no_more() {
    let group = Sentinels::start();
    let [holder, rival] = clients(&brief(&group.url()));
    let contest = Contest::begin(&holder, &rival, "lock");
    group.sentinels[0].stop();
    contest.ends_in_handover();

    let late = Client::connect(brief(&group.url())).block().unwrap();
    let guard = get(late.mutex("lock").lock());
    group.sentinels[1].stop();
    wait_until("the guard is lost", || !guard.is_held());

    // Forgetting its peers does not make the last one a majority.
    order(&group.sentinels[2], "SENTINEL RESET *");
    let refusal = Client::connect(brief(&group.url())).block();
    assert!(matches!(refusal, Err(Error::Unreachable(_))), "{refusal:?}");
}

#[test]
fn a_url_that_mistakes_the_sentinels_is_refused() {
    let group = Sentinels::start();
    let mistakes = [
        (format!("{}-typo", group.url()), "no service named"),
        (group.sentinels[0].url(), "is a Sentinel"),
        (format!("redis+sentinel://127.0.0.1:{}/locks", group.primary().port()), "not a Sentinel"),
    ];
    for (url, cause) in mistakes {
        let refusal = Client::connect(url).block();
        assert!(
            matches!(&refusal, Err(Error::Invalid(text)) if text.contains(cause)),
            "{refusal:?}"
        );
    }
}
