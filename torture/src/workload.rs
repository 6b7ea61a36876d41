//! A task that uses every primitive in every way, and records what it is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::StreamExt;
use redbaton::{Acquire, Client, Error, Guard, Result};
use tokio::time::{sleep, timeout};

use crate::history::{Event, Journal, Share, nanos};

/// How long after the last fault waiters may take to finish, and leftovers to go.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const PERMITS: u32 = 3;
/// Stands for the capacity of a lock, of which a reader takes 1.
const ALL: u64 = 1000;

pub(crate) struct Task {
    pub(crate) client: Client,
    pub(crate) journal: Journal,
    pub(crate) rng: Rng,
    /// Tasks of one family contend for the same names.
    pub(crate) family: usize,
    pub(crate) lease: Duration,
    /// Whether it holds for a good part of a lease, or at times for more, rather than not at all.
    pub(crate) lingers: bool,
    pub(crate) stop: Arc<AtomicBool>,
}

impl Task {
    pub(crate) async fn run(mut self) {
        while !self.stop.load(Ordering::Relaxed) {
            self.rest().await;
            let outcome = match self.rng.u8(..24) {
                0 => self.use_latch().await,
                1 => self.observe().await,
                2 if self.lingers => self.break_a_lock().await,
                _ => self.use_lock().await,
            };
            if let Err(error @ (Error::Invalid(_) | Error::Denied(_) | Error::Closed)) = outcome {
                self.journal.wrong(format!("an attempt failed with {error:?}"));
            }
        }
    }

    /// Tasks wake on a common beat, which makes for full batches and long turns.
    async fn rest(&mut self) {
        let beat = nanos(self.lease / 4);
        sleep(Duration::from_nanos(beat - self.journal.now() % beat)).await;
    }

    async fn use_lock(&mut self) -> Result<()> {
        let (mut attempt, shares) = self.choose();
        match self.rng.u8(..16) {
            0 => attempt = attempt.lease(self.lease / 2),
            1 => attempt = attempt.max_hold(self.lease / 2),
            2 | 3 => attempt = attempt.strict_fifo(),
            _ => {}
        }
        let limit = self.lease.mul_f64(self.rng.f64().powi(4));
        let guard = match self.rng.u8(..8) {
            0 => attempt.timeout(limit).await?,
            1 => timeout(limit, attempt).await.map_err(|_| Error::TimedOut)??,
            _ => attempt.await?,
        };
        let tokens = guard.tokens().map(|(_, token)| token.get()).collect::<Vec<_>>();
        self.hold(&guard, shares.iter().cloned().zip(tokens)).await;
        self.finish(guard, &shares).await
    }

    /// Returns an attempt and what it asks for, in order of name.
    fn choose(&mut self) -> (Acquire, Vec<Share>) {
        let [mutex, rwlock, semaphore, election, job] = names(self.family);
        let share = |name: &str, weight, capacity| Share { name: name.into(), weight, capacity };
        let (client, whole) = (&self.client, |name: &str| share(name, ALL, ALL));
        let permits = self.rng.u32(1..=PERMITS);
        match self.rng.u8(..if self.lingers { 16 } else { 64 }) {
            0 => (client.mutex(&mutex).try_lock(), vec![whole(&mutex)]),
            1 => (client.owner().mutex(&mutex).lock(), vec![whole(&mutex)]),
            2 | 3 => (client.rwlock(&rwlock).read(), vec![share(&rwlock, 1, ALL)]),
            4 | 5 => (client.rwlock(&rwlock).write(), vec![whole(&rwlock)]),
            6..=8 => (
                client.semaphore(&semaphore, PERMITS).acquire(permits),
                vec![share(&semaphore, permits.into(), PERMITS.into())],
            ),
            9 => (client.lock_all([&rwlock, &mutex]), vec![whole(&mutex), whole(&rwlock)]),
            10 => (client.election(&election).campaign("candidate"), vec![whole(&election)]),
            11 => (client.mutex(&job).once_per(Duration::from_secs(1)), vec![whole(&job)]),
            _ => (client.mutex(&mutex).lock(), vec![whole(&mutex)]),
        }
    }

    /// Works for a while, heedless of a loss, and records the release that the caller will make.
    async fn hold(&mut self, guard: &Guard, shares: impl IntoIterator<Item = (Share, u64)>) {
        let journal = self.journal.clone();
        let promise = || {
            let now = journal.now();
            (now, now + nanos(guard.valid_for()))
        };
        let (at, mut until) = promise();
        let mut lost = at == until;
        let grant = |(share, token)| {
            let hold = journal.next_id();
            journal.record(Event::Granted { hold, at, until, token, share });
            hold
        };
        let holds: Vec<_> = shares.into_iter().map(grant).collect();

        let steps = [0, 0, 1, 1, 1, 2, 3, 10][self.rng.usize(..8)] * u8::from(self.lingers);
        for _ in 0..steps {
            sleep(self.lease.mul_f64(self.rng.f64() / 4.0)).await;
            let now;
            (now, until) = promise();
            if now < until {
                holds.iter().for_each(|&hold| journal.record(Event::Promised { hold, until }));
                if lost {
                    journal.wrong(format!("{guard:?} was lost, and is held again"));
                }
            }
            lost = now == until;
        }
        for hold in holds {
            journal.record(Event::Released { hold, at: journal.now() });
        }
    }

    async fn finish(&mut self, mut guard: Guard, shares: &[Share]) -> Result<()> {
        match (self.rng.u8(..16), shares) {
            (0..=3, [share]) if share.name.ends_with("rwlock") => {
                guard.downgrade()?;
                self.hold(&guard, [(Share { weight: 1, ..share.clone() }, 0)]).await;
                guard.unlock().await
            }
            (4, [share]) if self.lingers => self.detach(guard, share.clone()).await,
            (5..=9, _) => guard.unlock().await,
            _ => Ok(()),
        }
    }

    /// A detached hold no longer than `max_lease` is as safe as any other.
    async fn detach(&mut self, guard: Guard, share: Share) -> Result<()> {
        let until = self.journal.now() + nanos(self.lease.mul_f64(0.95));
        let id = guard.detach(self.lease).await?;
        let (hold, at) = (self.journal.next_id(), self.journal.now());
        self.journal.record(Event::Granted { hold, at, until, token: 0, share });
        sleep(self.lease.mul_f64(self.rng.f64() / 2.0)).await;
        self.journal.record(Event::Released { hold, at: self.journal.now() });
        self.client.release(&id).await?;
        // The repeat must not release whoever came next.
        self.client.release(&id).await
    }

    async fn use_latch(&mut self) -> Result<()> {
        let latch = self.client.latch(format!("latch-{}", self.journal.next_id()));
        latch.create(2, self.lease * 4).await?;
        let (first, again) = (latch.count_down("a").await?, latch.count_down("a").await?);
        if !first.counted || first.remaining != 1 || again.remaining != 1 {
            self.journal.wrong(format!("one arrival of two gave {first:?}, then {again:?}"));
        }
        let (waited, _) = tokio::join!(latch.wait(), latch.count_down("b"));
        latch.delete().await.and(waited)
    }

    async fn break_a_lock(&mut self) -> Result<()> {
        let name = self.rng.choice(names(self.family)).expect("there are names");
        let holders = self.client.status(&name).await?.map(|status| status.holders);
        match self.rng.choice(holders.unwrap_or_default()) {
            Some(holder) => self.client.break_lock(&name, holder.token).await.map(drop),
            None => Ok(()),
        }
    }

    async fn observe(&mut self) -> Result<()> {
        let [.., election, _] = names(self.family);
        let mut changes = self.client.election(election).observe().skip(1);
        timeout(self.lease / 2, changes.next()).await.ok().flatten().transpose().map(drop)
    }
}

/// Takes all of each of a family's locks, which proves that nothing is left holding them.
pub(crate) async fn audit(client: &Client, family: usize, journal: &Journal) {
    let [mutex, rwlock, semaphore, election, job] = names(family);
    let attempts = [
        client.lock_all([mutex, rwlock, job]),
        client.semaphore(semaphore, PERMITS).acquire(PERMITS),
        client.election(election).campaign("auditor"),
    ];
    for attempt in attempts {
        if let Err(error) = attempt.timeout(PATIENCE).await {
            journal.wrong(format!("a lock of family {family} never came free: {error}"));
        }
    }
}

fn names(family: usize) -> [String; 5] {
    ["mutex", "rwlock", "semaphore", "election", "job"].map(|kind| format!("{family}-{kind}"))
}
