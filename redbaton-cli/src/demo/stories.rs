//! The stories. Each returns what happened, or the check that failed.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use redbaton::{Client, Error, Token};
use tokio::time::sleep;

/// The gap between a read and its write, in which others get their chance to interfere.
const PAUSE: Duration = Duration::from_millis(1);

pub(super) async fn counters(clients: &[Client]) -> Result<String> {
    let unlocked = count(clients, false).await?;
    let locked = count(clients, true).await?;
    let ending = format!(
        "{} and {} without the lock, {} and {} with it",
        unlocked[0], unlocked[1], locked[0], locked[1]
    );
    ensure!(unlocked.iter().all(|&count| count < 750) && locked == [750, 750], ending);
    Ok(ending)
}

async fn count(clients: &[Client], use_lock: bool) -> Result<[u32; 2]> {
    let counters = [Cell::new(0), Cell::new(0)];
    let workers = (0..500).map(async |worker| {
        let counter = &counters[worker % 2];
        let mutex = clients[worker / 2 % clients.len()].mutex(format!("counter:{}", worker % 2));
        for _ in 0..3 {
            let _guard = if use_lock { Some(mutex.lock().await?) } else { None };
            let value = counter.get();
            sleep(PAUSE).await;
            counter.set(value + 1);
        }
        anyhow::Ok(())
    });
    try_join_all(workers).await?;
    Ok(counters.map(Cell::into_inner))
}

pub(super) async fn spends(clients: &[Client]) -> Result<String> {
    let balance = Cell::new(1000);
    let delays = Cell::new(0);
    let spends = clients.iter().cycle().take(20).map(async |client| {
        let _guard = client.mutex("account:1").lock().await?;
        let before = balance.get();
        // While the first account is held and queued for, the second must be free at once.
        match clients[0].mutex("account:2").try_lock().await {
            Ok(other) => other.unlock().await?,
            Err(Error::Busy { .. }) => delays.update(|delays| delays + 1),
            Err(error) => bail!(error),
        }
        sleep(PAUSE).await;
        if before >= 100 {
            balance.set(before - 100);
        }
        Ok(before >= 100)
    });
    let succeeded = try_join_all(spends).await?.into_iter().filter(|&spent| spent).count();
    let (balance, delays) = (balance.get(), delays.get());
    let ending = format!(
        "{succeeded} succeeded, {balance} points remain; a second account waited {delays} times"
    );
    ensure!((succeeded, balance, delays) == (10, 0, 0), ending);
    Ok(ending)
}

pub(super) async fn stall(clients: &[Client]) -> Result<String> {
    // A resource that refuses a token below the highest it has seen.
    let highest = Cell::new(None);
    let write = |token: Token| {
        highest.set(highest.get().max(Some(token)));
        highest.get() == Some(token)
    };

    let stalled = clients[0].mutex("report").lock().max_hold(Duration::from_millis(200)).await?;
    ensure!(write(stalled.token()), "the first holder's timely write was refused");
    let successor = clients[1].mutex("report").lock().await?;
    ensure!(!stalled.is_held(), "the lock passed on before its holder was told");
    let loss = stalled.lost().await;
    let (old, new) = (stalled.token(), successor.token());
    ensure!(write(new), "the successor's token {new} was refused");
    ensure!(!write(old), "the late write with token {old} was accepted");
    Ok(format!("it was told first ({loss});\n       its token {old} was refused after {new}"))
}

pub(super) async fn crowd(clients: &[Client]) -> Result<String> {
    let (holder, waiters) = clients.split_first().expect("there are several clients");
    let names = || (0..10_000).map(|number| format!("crowd:{number}"));
    let held = try_join_all(names().map(|name| holder.mutex(name).lock().into_future())).await?;

    let released = Cell::new(false);
    let waits = names().zip(waiters.iter().cycle()).map(async |(name, client)| {
        let _guard = client.mutex(name).lock().await?;
        anyhow::Ok(released.get())
    });
    let release = async {
        // A round trip behind each client's requests shows that they are queued on the server.
        for client in waiters {
            drop(client.mutex("crowd:last").lock().await?);
        }
        released.set(true);
        anyhow::Ok(held.into_iter().filter(|guard| !guard.is_held()).count())
    };
    let (turns, lost) = tokio::try_join!(biased; try_join_all(waits), release)?;
    ensure!(lost == 0, "the holder could not renew {lost} of its leases in time");
    let served = turns.into_iter().filter(|&in_turn| in_turn).count();
    let ending = format!("{served} were served, each after its holder let go");
    ensure!(served == 10_000, ending);
    Ok(ending)
}

pub(super) async fn duplicate_release(clients: &[Client]) -> Result<String> {
    let permit = clients[0].semaphore("printer", 1).acquire(1).await?;
    let id = permit.detach(Duration::from_secs(60)).await?;

    // As if a message that says "done" were delivered four times.
    let mut applied = 0;
    for client in clients.iter().cycle().take(4) {
        match client.release(&id).await {
            Ok(()) => applied += 1,
            Err(Error::Lost(_)) => {}
            Err(error) => bail!(error),
        }
    }
    let mut admitted = Vec::new();
    for client in clients.iter().cycle().take(4) {
        match client.semaphore("printer", 1).try_acquire(1).await {
            Ok(permit) => admitted.push(permit),
            Err(Error::Busy { .. }) => {}
            Err(error) => bail!(error),
        }
    }
    let admitted = admitted.len();
    let ending = format!("{applied} release counted, and {admitted} of 4 newcomers got in");
    ensure!((applied, admitted) == (1, 1), ending);
    Ok(format!("{ending};\n       Redisson's semaphore would have admitted three more"))
}
