//! The options of the plain format, against redis-py.

use std::time::{Duration, Instant};

use redbaton::blocking::Block;
use redbaton::foreign::{Plain, Retry};
use redbaton::{Error, Loss};

use crate::actor::Actor;
use crate::case::Case;
use crate::peer::Program::RedisPy;
use crate::site::{SINGLE, Site};
use crate::{LONG_LEASE, PATIENCE, SHORT_LEASE};

fn start() -> (String, Plain, Actor) {
    let case = Case::new(&Site::single(), "plain", RedisPy, "plain");
    let (plain, python) =
        (case.site.connect().plain(&case.name), case.actor(case.second, LONG_LEASE));
    (case.name, plain, python)
}

#[test]
fn a_chosen_value_is_stored_as_it_is() {
    let (name, plain, python) = start();
    let plain = plain.value(b"host \xff");
    let guard = plain.lock().block().unwrap();
    assert_eq!(SINGLE.query::<Vec<u8>>(&["GET", &name]), b"host \xff");
    assert_eq!(python.ask("try"), "busy");

    // Equal values do not make two holders one.
    let twin = Site::single().connect().plain(&name).value(b"host \xff");
    assert!(matches!(twin.try_lock().block(), Err(Error::Busy { .. })));
    assert!(matches!(plain.try_lock().block(), Err(Error::Busy { .. })));
    guard.unlock().block().unwrap();
    python.run("try");
}

#[test]
fn a_fixed_lease_ends_and_says_so() {
    let (_, plain, python) = start();
    let started = Instant::now();
    let guard = plain.fixed_lease().lock().lease(SHORT_LEASE).block().unwrap();
    python.run("lock");
    assert!(started.elapsed() >= SHORT_LEASE && !guard.is_held());
    assert_eq!(guard.unlock().block(), Err(Error::Lost(Loss::Expired)));
    python.run("unlock");
}

#[test]
fn retries_keep_their_distance_and_run_out() {
    let ms = Duration::from_millis;
    // Four attempts have three pauses between them.
    for (retry, shortest) in
        [(Retry::every(ms(100)), ms(300)), (Retry::backoff(ms(50), ms(900)), ms(350))]
    {
        let (_, plain, python) = start();
        python.run("lock");
        let started = Instant::now();
        let outcome = plain.retry(retry.attempts(4)).lock().timeout(PATIENCE).block();
        assert!(matches!(outcome, Err(Error::Busy { .. })), "{outcome:?}");
        assert!(started.elapsed() >= shortest, "gave up after {:?}", started.elapsed());
    }
}
