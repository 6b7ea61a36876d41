//! One of each primitive, in use by two clients.

use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use redbaton::blocking::Block;
use redbaton::{Acquire, Client, Error, Guard, HoldId, Latch, Result};

use crate::support::{LIMIT, get};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// The first client holds everything, and the second waits for it.
pub(crate) struct Primitives {
    second: Client,
    contests: Vec<(Guard, BoxFuture<'static, Result<Guard>>)>,
    detached: HoldId,
    latch: Latch,
}

impl Primitives {
    pub(crate) fn take([first, second]: &[Client; 2]) -> Self {
        let attempts: [fn(&Client) -> Acquire; 5] = [
            |client| client.mutex("mutex").lock(),
            |client| client.semaphore("semaphore", 3).acquire(2),
            |client| client.lock_all(["a", "{a}", "{b}a", "}{"]),
            |client| client.election("election").campaign("candidate"),
            |client| client.owner().mutex("owned").lock(),
        ];
        let mut pairs = Vec::from(attempts.map(|attempt| (attempt(first), attempt(second))));
        pairs.push((first.rwlock("rwlock").read(), second.rwlock("rwlock").write()));
        let contest = |(held, awaited): (Acquire, Acquire)| {
            let (guard, mut wait) = (get(held), awaited.timeout(LIMIT).into_future().boxed());
            assert!((&mut wait).now_or_never().is_none());
            (guard, wait)
        };
        let contests = pairs.into_iter().map(contest).collect();

        drop(get(first.mutex("job").once_per(YEAR)));
        let detached = get(first.mutex("detached").lock()).detach(LIMIT).block().unwrap();
        let latch = first.latch("latch");
        assert!(latch.create(2, LIMIT).block().unwrap());
        assert!(latch.count_down("first").block().unwrap().counted);
        Self { second: second.clone(), contests, detached, latch }
    }

    /// Checks that nothing was lost, and that everything passes on.
    pub(crate) fn hand_over(self) {
        let Self { second, contests, detached, latch } = self;
        assert_eq!(second.semaphore("semaphore", 3).available().block().unwrap(), 1);
        let listed = second.list("*e*").map(Result::unwrap).count().block();
        assert_eq!(listed, ["mutex", "semaphore", "election", "owned", "detached"].len());
        let leader = second.election("election").observe().next().block();
        assert_eq!(leader.unwrap().unwrap().unwrap().value, "candidate");
        for (guard, mut wait) in contests {
            assert!(guard.is_held(), "{guard:?} was lost: {}", guard.lost().block());
            assert!((&mut wait).now_or_never().is_none());
            let token = guard.token();
            drop(guard);
            assert!(wait.block().unwrap().token() > token);
        }

        let again = second.mutex("job").once_per(YEAR).timeout(LIMIT).block();
        assert!(matches!(again, Err(Error::AlreadyRan { .. })), "{again:?}");
        second.release(&detached).block().unwrap();
        assert!(matches!(second.release(&detached).block(), Err(Error::Lost(_))));
        assert!(!second.latch("latch").count_down("first").block().unwrap().counted);
        assert!(second.latch("latch").count_down("second").block().unwrap().counted);
        latch.wait_timeout(LIMIT).block().unwrap();
    }
}
