//! Periods and detached holds outlast any grace, so a failover must not forget one that was granted.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use redbaton::blocking::Block;
use redbaton::{Client, Error, Result};
use rig::{Callers, Cluster, Pair, Sentinels, Way, wait_until};

use crate::exclusion::roomy;
use crate::support::{LIMIT, get};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const HOUR: Duration = Duration::from_secs(3600);
const NAMES: usize = 10;

fn run_job(client: &Client, name: &str) -> Result<()> {
    client.mutex(name).once_per(YEAR).timeout(LIMIT).block().map(drop)
}

fn hold_detached(client: &Client, name: &str) -> Result<()> {
    client.mutex(name).try_lock().timeout(LIMIT).block()?.detach(HOUR).block().map(drop)
}

type Operation = fn(&Client, &str) -> Result<()>;

/// Attempts that began while the replica was not hearing of them.
struct Doomed(Vec<(String, Operation, JoinHandle<Result<()>>)>);

impl Doomed {
    /// Gives the attempts a second, which is plenty unless they wait for the replica.
    fn start(client: &Client) -> Self {
        let mut attempts = Vec::new();
        for (kind, operation) in [("job", run_job as Operation), ("detached", hold_detached)] {
            for number in 0..NAMES {
                let (client, name) = (client.clone(), format!("{kind}-{number}"));
                attempts.push((
                    name.clone(),
                    operation,
                    thread::spawn(move || operation(&client, &name)),
                ));
            }
        }
        let started = Instant::now();
        wait_until("the attempts end or wait", || {
            attempts.iter().all(|(.., attempt)| attempt.is_finished())
                || started.elapsed() > Duration::from_secs(1)
        });
        Self(attempts)
    }

    /// Repeats each attempt. It may have failed the first time, but must not succeed twice.
    fn assert_none_repeats(self, url: &str) {
        let join = |(name, operation, attempt): (_, _, JoinHandle<_>)| {
            (name, operation, attempt.join().unwrap())
        };
        let firsts: Vec<(String, Operation, Result<()>)> = self.0.into_iter().map(join).collect();
        let client = Client::connect(url).block().unwrap();
        let mut twice = Vec::new();
        for (name, operation, first) in firsts {
            let mut second = operation(&client, &name);
            while let Err(Error::Recovering { remaining }) = second {
                thread::sleep(remaining);
                second = operation(&client, &name);
            }
            match second {
                Ok(()) if first.is_ok() => twice.push(name),
                Ok(()) | Err(Error::AlreadyRan { .. } | Error::Busy { .. }) => {}
                Err(error) => panic!("{name} gave {first:?} and then {error:?}"),
            }
        }
        assert!(twice.is_empty(), "granted twice: {twice:?}");

        // Refusing everything would pass the above.
        drop(get(client.mutex("after").lock()));
        run_job(&client, "after").unwrap();
    }
}

#[test]
fn nothing_granted_just_after_sentinel_failover_is_granted_again() {
    let group = Sentinels::start();
    let url = roomy(&group.url());
    let client = Client::force_init(&url).block().unwrap();
    let (old, new) = (group.primary(), group.replica());
    new.catch_up_with(old);
    let order = ["SENTINEL", "FAILOVER", Sentinels::SERVICE];
    wait_until("the replica is promoted", || {
        // It is refused while one is in progress, and may be aborted.
        let _ = group.sentinels[0].try_query::<()>(&order);
        new.is_primary()
    });
    let doomed = Doomed::start(&client);
    group.await_failover(old);
    group.settle();
    doomed.assert_none_repeats(&url);
}

#[test]
fn nothing_is_granted_again_by_a_stale_replica_under_sentinel() {
    let group = Sentinels::start();
    let url = roomy(&group.url());
    let client = Client::force_init(&url).block().unwrap();
    let old = group.primary();
    group.replica().catch_up_with(old);
    old.relay.partition(Callers::Peers, Way::Both);
    let doomed = Doomed::start(&client);
    group.failover();
    old.relay.heal();
    group.settle();
    doomed.assert_none_repeats(&url);
}

#[test]
fn nothing_is_granted_again_by_a_stale_replica_behind_one_address() {
    let pair = Pair::start();
    let url = roomy(&pair.url());
    let client = Client::force_init(&url).block().unwrap();
    pair.replica().catch_up_with(pair.primary());
    pair.primary().relay.partition(Callers::Peers, Way::Both);
    let doomed = Doomed::start(&client);
    pair.failover();
    pair.settle();
    doomed.assert_none_repeats(&url);
}

#[test]
fn nothing_is_granted_again_by_a_stale_replica_in_a_cluster() {
    let cluster = Cluster::start();
    let url = roomy(&cluster.url());
    let client = Client::force_init(&url).block().unwrap();
    let old = &cluster.nodes[0];
    cluster.partner_of(old).catch_up_with(old);
    old.relay.partition(Callers::Peers, Way::Both);
    let doomed = Doomed::start(&client);
    cluster.force_failover(old);
    cluster.settle();
    doomed.assert_none_repeats(&url);
}
