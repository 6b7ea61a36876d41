//! The server's script time for one cycle, on a name with few or many holders or waiters.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use redbaton::blocking::Block;
use redbaton::{Acquire, Client};
use redis::InfoDict;

use crate::Bench;
use crate::results::Record;
use crate::table::{Spread, Table, time};

const CROWDS: [u32; 2] = [10, 10_000];
const CYCLES_PER_SECOND: f64 = 1000.0;
const WARM_UP_CYCLES: u32 = 100;
const NAME: &str = "crowded";
/// Long enough that the crowd's renewals are not counted as the cost of a cycle.
const LEASE: Duration = Duration::from_secs(600);

enum Crowd {
    Queue(fn(&Client) -> Acquire),
    Latch,
}

pub(crate) fn compare(bench: &Bench) -> Result<usize> {
    use Crowd::Queue;
    let columns = "Crowd | Script time a cycle among 10 (range) | Among 10,000 (range) | Ratio";
    let mut table = Table::new(bench, "Server cost in a crowd", columns);
    for (row, crowd) in [
        ("mutex waiters", Queue(|it| it.mutex(NAME).lock())),
        ("semaphore holders", Queue(|it| it.semaphore(NAME, 100_000).acquire(1))),
        ("semaphore waiters", Queue(|it| it.semaphore(NAME, 2).acquire(1))),
        ("rw-lock readers", Queue(|it| it.rwlock(NAME).read())),
        ("rw-lock waiters, 90% readers", Queue(read_mostly)),
        ("election candidates", Queue(|it| it.election(NAME).campaign("candidate"))),
        ("latch waiters and arrivals", Crowd::Latch),
    ] {
        if table.wants(row) {
            let costs =
                bench.interleave(&CROWDS, |&size| measure(bench, &crowd, size).context(row));
            let costs = costs.into_iter().collect::<Result<Vec<_>>>()?;
            for (size, costs) in CROWDS.iter().zip(&costs) {
                bench.results.save(&Record::times(&table, &format!("{row}: {size}"), costs))?;
            }
            let [few, many] = [0, 1].map(|size| Spread::of(&costs[size], |&cost| cost));
            table.print(&[row, &few.show(time), &many.show(time), &many.ratio_to(few.median)]);
        }
    }
    Ok(table.rows)
}

fn read_mostly(client: &Client) -> Acquire {
    match fastrand::u8(..10) {
        0 => client.rwlock(NAME).write(),
        _ => client.rwlock(NAME).read(),
    }
}

fn measure(bench: &Bench, crowd: &Crowd, size: u32) -> Result<f64> {
    let client = bench.site().reset(&format!("?max_lease={}s", LEASE.as_secs()))?;
    let cost = match crowd {
        Crowd::Queue(acquire) => rotate_queue(bench, &client, *acquire, size).block(),
        Crowd::Latch => count_down(bench, &client, size).block(),
    }?;
    client.close().block()?;
    Ok(cost)
}

/// In a cycle one ticket joins at the back and the one at the front is released.
async fn rotate_queue(
    bench: &Bench,
    client: &Client,
    acquire: fn(&Client) -> Acquire,
    size: u32,
) -> Result<f64> {
    let join = || start(acquire(client).lease(LEASE).strict_fifo().timeout(LEASE / 10));
    let mut queue: VecDeque<_> = (0..size).map(|_| join()).collect();
    script_time(bench, client, async |_| {
        queue.push_back(join());
        let front = queue.pop_front().expect("one has just joined");
        Ok(front.await?.unlock().await?)
    })
    .await
}

/// In a cycle one more participant arrives.
async fn count_down(bench: &Bench, client: &Client, size: u32) -> Result<f64> {
    let latch = client.latch(NAME);
    latch.create(1_000_000_000, LEASE).await?;
    let arrive = async |participant: u32| {
        let arrival = latch.count_down(&participant.to_string()).await?;
        ensure!(arrival.counted, "the arrival did not count");
        Ok(())
    };
    try_join_all((0..size).map(&arrive)).await?;
    tokio::select! {
        biased;
        waits = try_join_all((0..size).map(|_| latch.wait())) => bail!("waits ended: {waits:?}"),
        cost = script_time(bench, client, async |cycle| arrive(size + cycle).await) => cost,
    }
}

/// Polls once, which takes a place in the queue.
fn start<F: IntoFuture>(operation: F) -> impl Future<Output = F::Output> {
    let mut future = Box::pin(operation.into_future());
    let early = (&mut future).now_or_never();
    async {
        match early {
            Some(output) => output,
            None => future.await,
        }
    }
}

async fn script_time(
    bench: &Bench,
    client: &Client,
    mut cycle: impl AsyncFnMut(u32) -> Result<()>,
) -> Result<f64> {
    // Operations reach the server in order, so after this one the whole crowd is there.
    client.mutex("barrier").lock().await?.unlock().await?;
    let cycles = (bench.brief().as_secs_f64() * CYCLES_PER_SECOND).ceil();
    // The first cycles still pay for the crowd's arrival.
    for number in 0..WARM_UP_CYCLES + cycles as u32 {
        if number == WARM_UP_CYCLES {
            bench.server.query::<()>(&["CONFIG", "RESETSTAT"]);
        }
        cycle(number).await?;
    }
    let info: InfoDict = bench.server.query(&["INFO", "commandstats"]);
    let stats: String = info.get("cmdstat_evalsha").context("no script ran")?;
    let micros = stats.split(',').find_map(|stat| stat.strip_prefix("usec="));
    Ok(micros.context("INFO shows no script time")?.parse::<f64>()? / 1e6 / cycles)
}
