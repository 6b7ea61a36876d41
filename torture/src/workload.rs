//! A task that uses every primitive in every way, and records what it is told.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fastrand::Rng;
use futures_util::StreamExt;
use redbaton::{Acquire, Client, Error, Guard, Result};
use tokio::time::{Instant, sleep, timeout};

use crate::history::{Event, Journal, Run, Share, nanos};

/// How long after the last fault waiters may take to finish, and leftovers to go.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
const PERMITS: u32 = 3;
/// Stands for the capacity of a lock, of which a reader takes 1.
const ALL: u64 = 1000;
/// Periods and lifetimes last this many leases, which is far more than a grace can protect.
const LONG: u32 = 6;
/// A job is granted once a period, so it takes several for grants to meet failovers.
const JOBS: usize = 3;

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
        let latch = self.journal.next_id();
        while !self.stop.load(Ordering::Relaxed) {
            self.rest().await;
            let outcome = match self.rng.u8(..if self.lingers { 24 } else { 96 }) {
                0 | 1 => self.use_latch(latch).await,
                2 => self.observe().await,
                3..=5 => self.run_job().await,
                6 if self.lingers => self.break_a_lock().await,
                7..=9 if self.lingers => self.use_vault().await,
                _ => self.use_lock().await,
            };
            if let Err(error @ (Error::Invalid(_) | Error::Denied(_) | Error::Closed)) = outcome
                && !is_refused_mix(&error)
            {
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
        self.hold(&guard, &shares, guard.token().get()).await;
        self.finish(guard, &shares).await
    }

    /// Returns an attempt and what it asks for, in order of name.
    fn choose(&mut self) -> (Acquire, Vec<Share>) {
        let [mutex, rwlock, semaphore, election] = names(self.family);
        let share = |name: &str, weight, capacity| Share { name: name.into(), weight, capacity };
        let client = &self.client;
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
            11 => (client.owner().lock_all([&mutex, &rwlock]), vec![whole(&mutex), whole(&rwlock)]),
            _ => (client.mutex(&mutex).lock(), vec![whole(&mutex)]),
        }
    }

    /// Works for a while, heedless of a loss, and records the release that the caller will make.
    async fn hold(&mut self, guard: &Guard, shares: &[Share], token: u64) {
        let journal = self.journal.clone();
        let promise = || {
            let now = journal.now();
            (now, now + nanos(guard.valid_for()))
        };
        let (at, mut until) = promise();
        let mut lost = at == until;
        let mut holds = Vec::new();
        for (share, (_, name_token)) in shares.iter().cloned().zip(guard.tokens()) {
            let hold = journal.next_id();
            journal.record(Event::Granted { hold, at, until, token, share });
            if token > 0 && token != name_token.get() {
                journal.record(Event::NameToken { hold, token: name_token.get() });
            }
            holds.push(hold);
        }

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
                self.hold(&guard, &[Share { weight: 1, ..share.clone() }], 0).await;
                guard.unlock().await
            }
            (4, [share]) if self.lingers => self.detach(guard, share.clone(), self.lease).await,
            (5..=9, _) => guard.unlock().await,
            _ => Ok(()),
        }
    }

    /// The vault is held for long, so it has a name of its own, which nobody breaks.
    async fn use_vault(&mut self) -> Result<()> {
        let share = whole(&vault(self.family));
        let guard = self.client.mutex(&share.name).try_lock().await?;
        self.hold(&guard, std::slice::from_ref(&share), guard.token().get()).await;
        self.detach(guard, share, self.lease * LONG).await
    }

    async fn detach(&mut self, guard: Guard, share: Share, lifetime: Duration) -> Result<()> {
        let journal = self.journal.clone();
        let trusted = |span: Duration| nanos(span.mul_f64(0.95));
        let asked = journal.now();
        let id = guard.detach(lifetime).await?;
        // For one lease, a detached hold is as safe as any other.
        let (hold, at, until) = (journal.next_id(), journal.now(), asked + trusted(self.lease));
        journal.record(Event::Granted { hold, at, until, token: 0, share });
        journal.record(Event::Detached { hold, asked, until: asked + trusted(lifetime) });
        sleep(lifetime.mul_f64(self.rng.f64() / 2.0)).await;
        if lifetime > self.lease && self.rng.bool() {
            let until = journal.now() + trusted(lifetime);
            self.client.extend(&id, lifetime).await?;
            journal.record(Event::Detached { hold, asked, until });
            if self.rng.bool() {
                return Ok(());
            }
        }
        journal.record(Event::Released { hold, at: journal.now() });
        self.client.release(&id).await?;
        // The repeat must not release whoever came next.
        self.client.release(&id).await
    }

    async fn run_job(&mut self) -> Result<()> {
        let name = job(self.family, self.rng.usize(..JOBS));
        let (job, period) = (self.client.mutex(&name), self.lease * LONG);
        let asked = self.journal.now();
        let guard = job.once_per(period).await?;
        let granted = self.journal.now();
        // Only the server knows when the period ends. While the guard is held, it is this one.
        let spent_until = match job.once_per(period).await {
            Err(Error::AlreadyRan { next_in }) if guard.is_held() => {
                granted + nanos(next_in.mul_f64(0.99).saturating_sub(Duration::from_millis(1)))
            }
            _ => granted,
        };
        let (share, may_have_run) = (whole(&name), guard.may_have_run());
        self.journal.record(Event::Ran(Run { name, asked, granted, spent_until, may_have_run }));
        self.hold(&guard, &[share], guard.token().get()).await;
        Ok(())
    }

    /// Plays one round. The finished latch stays until the next, for a stale server to bring back.
    async fn use_latch(&mut self, id: u64) -> Result<()> {
        let (latch, journal) = (self.client.latch(format!("latch-{id}")), self.journal.clone());
        let done = || journal.record(Event::LatchDone { latch: id });
        latch.delete().await?;
        latch.create(2, self.lease * LONG).await?;
        journal.record(Event::LatchCreated { latch: id, count: 2 });
        let patience = self.lease.mul_f64(self.rng.f64() * 2.0) * u32::from(self.lingers);
        if latch.wait_timeout(patience).await.is_ok() {
            done();
        }

        journal.record(Event::Arriving { latch: id });
        let (first, again) = (latch.count_down("a").await?, latch.count_down("a").await?);
        if first.remaining == 0 || again.remaining == 0 {
            done();
        } else if !first.counted || first.remaining != 1 || again.remaining != 1 {
            journal.wrong(format!("one arrival of two gave {first:?}, then {again:?}"));
        }
        journal.record(Event::Arriving { latch: id });
        tokio::join!(latch.wait(), latch.count_down("b")).0.map(|()| done())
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
        let [.., election] = names(self.family);
        let mut changes = self.client.election(election).observe().skip(1);
        timeout(self.lease / 2, changes.next()).await.ok().flatten().transpose().map(drop)
    }
}

/// Takes all of each of a family's locks, which proves that nothing is left holding them.
pub(crate) async fn audit(client: &Client, family: usize, journal: &Journal) {
    let [mutex, rwlock, semaphore, election] = names(family);
    let jobs = (0..JOBS).map(|index| job(family, index));
    let locks: Vec<_> = jobs.chain([mutex, rwlock, vault(family)]).collect();
    let take_all = async || {
        drop(client.lock_all(&locks).timeout(PATIENCE).await?);
        drop(client.semaphore(&semaphore, PERMITS).acquire(PERMITS).timeout(PATIENCE).await?);
        client.election(&election).campaign("auditor").timeout(PATIENCE).await.map(drop)
    };
    let started = Instant::now();
    while let Err(error) = take_all().await {
        if !is_refused_mix(&error) || started.elapsed() > PATIENCE {
            return journal.wrong(format!("a lock of family {family} never came free: {error}"));
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// Clients of the Sentinels and clients of the primary's own address may not lock side by side.
fn is_refused_mix(error: &Error) -> bool {
    matches!(error, Error::Invalid(text) if text.contains("Sentinel"))
}

fn whole(name: &str) -> Share {
    Share { name: name.to_owned(), weight: ALL, capacity: ALL }
}

fn names(family: usize) -> [String; 4] {
    ["mutex", "rwlock", "semaphore", "election"].map(|kind| format!("{family}-{kind}"))
}

fn job(family: usize, index: usize) -> String {
    format!("{family}-job-{index}")
}

fn vault(family: usize) -> String {
    format!("{family}-vault")
}
