//! Calls that wait for the replicas, and what counts as a loss of data.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use redbaton::blocking::Block;
use redbaton::{Client, Error};
use rig::{Callers, Pair, Server, Way, wait_until};

use crate::support::{LEASE, LIMIT, brief, clients, get, order};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// Runs `call` while the replica is cut off for `span`.
fn delayed<T: Send>(pair: &Pair, span: Duration, call: impl FnOnce() -> T + Send) -> T {
    pair.primary().relay.partition(Callers::Peers, Way::Both);
    thread::scope(|scope| {
        let call = scope.spawn(call);
        thread::sleep(span);
        assert!(!call.is_finished(), "it did not wait for the replica");
        pair.primary().relay.heal();
        call.join().unwrap()
    })
}

#[test]
fn a_hold_does_not_run_out_while_its_extension_waits() {
    let pair = Pair::start();
    let [client, rival] = clients(&pair.url());
    let id = get(client.mutex("lock").lock()).detach(LEASE * 2).block().unwrap();
    delayed(&pair, LEASE * 3, || client.extend(&id, LEASE * 2).block()).unwrap();
    assert!(matches!(rival.mutex("lock").try_lock().block(), Err(Error::Busy { .. })));
}

#[test]
fn a_job_that_starts_in_a_later_period_spends_that_too() {
    let pair = Pair::start();
    let [client, _] = clients(&pair.url());
    let (job, period) = (client.mutex("job"), LEASE * 3);
    let into_period = || pair.primary().time().as_millis() % period.as_millis();
    wait_until("a period is a third over", || into_period() / LEASE.as_millis() == 1);
    drop(delayed(&pair, LEASE * 2, || get(job.once_per(period))));
    assert!(matches!(job.once_per(period).block(), Err(Error::AlreadyRan { .. })));
}

#[test]
fn a_backup_is_not_waited_for_as_a_replica() {
    let server = Server::real(&["--repl-diskless-sync-delay", "0"]);
    let [client, _] = clients(&server.url());
    let mut backup = TcpStream::connect(("127.0.0.1", server.port())).unwrap();
    backup.write_all(b"SYNC\r\n").unwrap();
    backup.read_exact(&mut [0; 16]).unwrap();
    drop(backup);
    wait_until("it has gone", || server.info_number("replication", "connected_slaves") == 0);
    let guard = client.mutex("job").once_per(YEAR).timeout(LIMIT / 6).block().unwrap();
    assert!(!guard.may_have_run());
}

#[test]
fn init_on_an_empty_server_does_not_vouch_for_periods_from_before_its_start() {
    let server = Server::real(&[]);
    wait_until("it is old", || server.info_number("server", "uptime_in_seconds") > 3);
    let client = Client::init(brief(&server.url())).block().unwrap();
    assert!(get(client.mutex("yearly").once_per(YEAR)).may_have_run());
    assert!(!get(client.mutex("frequent").once_per(LEASE)).may_have_run());
}

#[test]
fn an_old_snapshot_that_a_replica_passes_on_opens_no_latch() {
    let pair = Pair::start();
    thread::sleep(LEASE);
    let client = Client::force_init(brief(&pair.url())).block().unwrap();
    let latch = client.latch("rollout");
    latch.create(1, LIMIT).block().unwrap();
    latch.count_down("only").block().unwrap();
    order(pair.primary(), "SAVE");
    latch.delete().block().unwrap();
    latch.create(3, LIMIT).block().unwrap();
    client.close().block().unwrap();

    pair.primary().restart();
    pair.settle();
    pair.failover();
    let late = Client::connect(brief(&pair.url())).block().unwrap();
    assert_eq!(late.latch("rollout").wait_timeout(LEASE).block(), Err(Error::LatchMissing));
}
