//! One cycle of each of redbaton's primitives.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use redbaton::{Acquire, Client, Error};
use serde::{Deserialize, Serialize};

use crate::referee::{ALL, Referee};

const PERMITS: u32 = 8;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Primitive {
    Mutex,
    DroppedMutex,
    Semaphore,
    RwLock,
    Reentry,
    LockAll,
    Election,
    Latch,
    OncePer,
    Detach,
    /// A mutex in the format of Redisson's lock.
    Rlock,
}

impl Primitive {
    /// Returns when the wait ended.
    pub(crate) async fn cycle(
        self,
        client: &Client,
        referee: &Referee,
        index: usize,
    ) -> Result<Instant> {
        let name = &*referee.name(index);
        let indices = [index];
        let hold = |acquire, shares| hold_through(acquire, referee.section(&indices, shares));
        match self {
            Self::Mutex => hold(client.mutex(name).lock(), ALL).await,
            Self::DroppedMutex => {
                let _guard = client.mutex(name).lock().await?;
                referee.section(&indices, ALL).await
            }
            Self::Semaphore => {
                hold(client.semaphore(name, PERMITS).acquire(1), ALL / PERMITS).await
            }
            Self::RwLock if fastrand::u8(..10) == 0 => hold(client.rwlock(name).write(), ALL).await,
            Self::RwLock => hold(client.rwlock(name).read(), 1).await,
            Self::Reentry => {
                let mutex = client.owner().mutex(name);
                hold_through(mutex.lock(), async { hold(mutex.lock(), ALL).await }).await
            }
            Self::LockAll => {
                let stride = fastrand::usize(1..=referee.names.len() / 3);
                let indices = [0, 1, 2].map(|step| (index + step * stride) % referee.names.len());
                let acquire = client.lock_all(indices.map(|index| &referee.names[index]));
                hold_through(acquire, referee.section(&indices, ALL)).await
            }
            Self::Election => hold(client.election(name).campaign("candidate"), ALL).await,
            Self::Latch => open_latch(client, name).await,
            Self::OncePer => run_then_skip(client, name).await,
            Self::Detach => {
                let id = client.mutex(name).lock().await?.detach(HOUR).await?;
                let entered = referee.section(&indices, ALL).await;
                client.release(&id).await?;
                entered
            }
            Self::Rlock => {
                let acquire = client.foreign().rlock(name).lock();
                hold_through(acquire, referee.section(&indices, ALL)).await
            }
        }
    }
}

async fn hold_through<T: 'static>(
    acquire: Acquire<T>,
    section: impl Future<Output = Result<Instant>>,
) -> Result<Instant> {
    let guard = acquire.await?;
    let entered = section.await;
    guard.unlock().await?;
    entered
}

async fn open_latch(client: &Client, name: &str) -> Result<Instant> {
    let latch = client.latch(name);
    ensure!(latch.create(1, HOUR).await?, "the latch already exists");
    let (opened, arrival) = tokio::join!(latch.wait(), latch.count_down("only"));
    let entered = opened.map(|()| Instant::now())?;
    ensure!(arrival?.counted, "the arrival did not count");
    ensure!(latch.delete().await?, "the latch vanished");
    Ok(entered)
}

async fn run_then_skip(client: &Client, prefix: &str) -> Result<Instant> {
    let job = client.mutex(format!("{prefix}:{}", fastrand::u64(..)));
    let entered = hold_through(job.once_per(HOUR), async { Ok(Instant::now()) }).await?;
    // A new period may begin before one repeat, but not before both.
    for _ in 0..2 {
        match job.once_per(HOUR).await {
            Err(Error::AlreadyRan { .. }) => return Ok(entered),
            repeat => repeat?.unlock().await?,
        }
    }
    bail!("a job ran twice in one period")
}
