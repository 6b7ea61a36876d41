//! What version 0.1.0 stored. `format_1.txt` is its bucket, a field and a value in hex to a line.

use std::time::Duration;

use redbaton::blocking::Block;
use redbaton::{Client, Error, HoldId};
use rig::Node;

use crate::support::{LIMIT, get};

const WRITTEN_AT: Duration = Duration::from_secs(1_799_088_181);
const STAGING: &str = "rb1.VNVuMUnmh-ZEAAAAAAAAAAZkQtv08GhzdGFnaW5ntfYVPQ";
const POOL: &str = "rb1.VGv2J5exqUhIAAAAAAAAAAZkQtv1PRBwb29sPKDjMQ";

/// A server with that bucket, a minute later, that is stamped as the one that wrote it.
fn server() -> Node {
    let node = Node::start();
    match (WRITTEN_AT + LIMIT, node.time()) {
        (then, now) if then > now => node.step_clock_forward(then - now),
        (then, now) => node.step_clock_back(now - then),
    }
    let unhex = |text: &str| -> Vec<u8> {
        let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
        (0..text.len()).step_by(2).map(byte).collect()
    };
    let words: Vec<_> = include_str!("format_1.txt").split_whitespace().map(unhex).collect();
    let mut connection = redis::Client::open(node.url()).unwrap();
    redis::cmd("HSET").arg("redbaton:{0}").arg(words).exec(&mut connection).unwrap();
    let info: redis::InfoDict = node.query(&["INFO"]);
    let [history, process] = ["master_replid", "run_id"].map(|id| info.get::<String>(id).unwrap());
    let stamp = format!("master_replid:{history} run_id:{process}");
    node.query::<()>(&["HSET", "redbaton:{0}", "stamp", &stamp]);
    node
}

#[test]
fn holds_periods_and_latches_open_whole_and_without_a_grace() {
    let server = server();
    let client = Client::connect(server.url()).block().unwrap();
    assert_eq!(client.grace(), None);

    let busy = client.mutex("staging").try_lock().block();
    assert!(matches!(busy, Err(Error::Busy { holder: Some(holder) }) if holder.label == "deploy"));
    assert_eq!(client.semaphore("pool", 3).available().block(), Ok(1));
    let [staging, pool] = [STAGING, POOL].map(|id| id.parse::<HoldId>().unwrap());
    client.extend(&pool, LIMIT).block().unwrap();
    client.release(&staging).block().unwrap();
    assert!(get(client.mutex("staging").lock()).token() > staging.token());

    let again = client.mutex("report").once_per(Duration::from_secs(366 * 24 * 3600)).block();
    assert!(matches!(again, Err(Error::AlreadyRan { .. })), "{again:?}");

    client.latch("finished").wait().block().unwrap();
    let rollout = client.latch("rollout");
    let counted = ["a", "b", "c"].map(|host| rollout.count_down(host).block().unwrap().counted);
    assert_eq!((counted, rollout.remaining().block()), ([false, true, true], Ok(0)));
}
