//! Everything that can run a workload.

use std::time::Instant;

use anyhow::{Result, bail};
use redbaton::Client;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::peers::{self, SetNx};
use crate::primitive::Primitive;
use crate::referee::{ALL, Referee};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Contender {
    Async(Primitive),
    MultiThread(Primitive),
    Blocking(Primitive),
    Rslock,
    SetNx,
    Redisson(RedissonLock),
    Go(GoLock),
    /// The limit for one round trip a cycle, on one connection.
    Ping,
    /// The limit with no network: all tasks in one process.
    LocalMutex,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum RedissonLock {
    Lock,
    FairLock,
    RwLock,
    Semaphore,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum GoLock {
    Redsync,
    Rueidislock,
}

impl Contender {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Async(Primitive::DroppedMutex) => "redbaton, drop",
            Self::Async(_) => "redbaton",
            Self::MultiThread(_) => "redbaton, multi-thread",
            Self::Blocking(_) => "redbaton, blocking",
            Self::Rslock => "rslock",
            Self::SetNx => "SET NX",
            Self::Redisson(RedissonLock::FairLock) => "Redisson, fair",
            Self::Redisson(_) => "Redisson",
            Self::Go(GoLock::Redsync) => "redsync",
            Self::Go(GoLock::Rueidislock) => "rueidislock",
            Self::Ping => "limit: one task's PING",
            Self::LocalMutex => "limit: in-process mutex",
        }
    }

    pub(crate) fn is_peer(self) -> bool {
        matches!(self, Self::Rslock | Self::SetNx) || !self.is_rust()
    }

    pub(crate) fn is_rust(self) -> bool {
        !matches!(self, Self::Redisson(_) | Self::Go(_))
    }

    pub(crate) async fn connect(self, url: &str, names: usize) -> Result<Connected> {
        Ok(match self {
            Self::Async(primitive) | Self::MultiThread(primitive) | Self::Blocking(primitive) => {
                Connected::Redbaton(Client::connect(url).await?, primitive)
            }
            Self::Rslock => Connected::Rslock(peers::rslock(url)?),
            Self::SetNx => Connected::SetNx(SetNx::connect(url).await?),
            Self::Ping => Connected::Ping(peers::connection(url).await?),
            Self::LocalMutex => Connected::Local((0..names).map(Mutex::new).collect()),
            Self::Redisson(_) | Self::Go(_) => bail!("{} has a worker of its own", self.label()),
        })
    }
}

pub(crate) enum Connected {
    Redbaton(Client, Primitive),
    Rslock(rslock::LockManager),
    SetNx(SetNx),
    Ping(MultiplexedConnection),
    Local(Vec<Mutex<usize>>),
}

impl Connected {
    /// Acquires name number `index`, runs the section and releases. Returns when the wait ended.
    pub(crate) async fn cycle(&self, referee: &Referee, index: usize) -> Result<Instant> {
        let indices = [index];
        let section = referee.section(&indices, ALL);
        match self {
            Self::Redbaton(client, primitive) => primitive.cycle(client, referee, index).await,
            Self::Rslock(manager) => {
                let lock = manager.lock(&*referee.name(index), peers::LEASE).await?;
                let entered = section.await;
                manager.unlock(&lock).await;
                entered
            }
            Self::SetNx(lock) => lock.with_lock(&referee.name(index), section).await?,
            Self::Ping(connection) => {
                let mut connection = connection.clone();
                redis::cmd("PING").exec_async(&mut connection).await?;
                Ok(Instant::now())
            }
            Self::Local(mutexes) => {
                let _guard = mutexes[index].lock().await;
                section.await
            }
        }
    }

    pub(crate) async fn close(&self) -> Result<()> {
        if let Self::Redbaton(client, _) = self {
            client.close().await?;
        }
        Ok(())
    }
}
