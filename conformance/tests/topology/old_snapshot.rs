//! A latch that is used round after round, on a server that restarts from an earlier round.

use redbaton::blocking::Block;
use redbaton::{Client, Error, Latch};
use rig::Server;

use crate::support::{LEASE, LIMIT, brief, order};

const PARTICIPANTS: [&str; 3] = ["a", "b", "c"];

/// Saves after `saved` arrivals of one round, and restarts before any of the next.
fn restart_from_last_round(server: &Server, saved: usize) -> Latch {
    let url = brief(&server.url());
    let latch = Client::force_init(&url).block().unwrap().latch("round");
    assert!(latch.create(3, LIMIT).block().unwrap());
    for (arrived, participant) in (1..).zip(PARTICIPANTS) {
        assert!(latch.count_down(participant).block().unwrap().counted);
        if arrived == saved {
            order(server, "SAVE");
        }
    }
    assert!(latch.delete().block().unwrap());
    assert!(latch.create(3, LIMIT).block().unwrap());
    server.restart();
    assert!(server.query::<bool>(&["HEXISTS", "redbaton:{0}", "Lround"]));
    Client::connect(&url).block().unwrap().latch("round")
}

fn assert_starts_afresh(latch: &Latch) {
    assert!(latch.create(3, LIMIT).block().unwrap());
    for (remaining, participant) in [2, 1, 0].into_iter().zip(PARTICIPANTS) {
        assert_eq!(latch.count_down(participant).block().unwrap().remaining, remaining);
    }
    latch.wait_timeout(LIMIT).block().unwrap();
}

#[test]
fn a_finished_latch_does_not_come_back_as_done() {
    let server = Server::real(&[]);
    let latch = restart_from_last_round(&server, 3);
    assert_eq!(latch.wait_timeout(LEASE).block(), Err(Error::LatchMissing));
    assert_starts_afresh(&latch);
}

#[test]
fn arrivals_of_an_earlier_round_do_not_finish_a_latch() {
    let server = Server::real(&[]);
    let latch = restart_from_last_round(&server, 2);
    assert_eq!(latch.count_down("c").block(), Err(Error::LatchMissing));
    assert_eq!(latch.wait_timeout(LEASE).block(), Err(Error::LatchMissing));
    assert_starts_afresh(&latch);
}
