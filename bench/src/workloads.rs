//! The two tables of throughput and waiting time.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::contender::Contender::{self, Async, Blocking, LocalMutex, Ping, Rslock, SetNx};
use crate::job::Names::{Own, Shared};
use crate::job::Shape;
use crate::primitive::Primitive;
use crate::race::{self, Outcome};
use crate::table::{Spread, Table, count, time};

pub(crate) fn beside_peers(bench: &Bench) -> Result<usize> {
    let mut table = Table::new(bench, "Mutex beside peers", &columns("best peer"));
    let crowd = Shape::new(4, 16, Shared(1));
    let alone = Shape::new(1, 1, Own);
    let dropping = Async(Primitive::DroppedMutex);
    for (shape, extras) in [
        (Shape::new(4, 64, Own), &[][..]),
        (Shape::new(4, 64, Shared(100)), &[]),
        (crowd, &[]),
        (crowd.delayed(), &[]),
        (Shape::new(8, 1, Shared(1)).delayed(), &[Ping]),
        (crowd.holding(Duration::from_millis(1)).delayed(), &[LocalMutex]),
        (alone.delayed(), &[dropping, Ping]),
        (alone, &[dropping, Ping]),
    ] {
        let contenders = [&[Async(Primitive::Mutex), Rslock, SetNx], extras].concat();
        compare(bench, &mut table, &shape.describe(), shape, &contenders, Contender::is_peer)?;
    }
    Ok(table.rows)
}

pub(crate) fn primitives(bench: &Bench) -> Result<usize> {
    let mut table = Table::new(bench, "Primitives", &columns("async"));
    for (label, primitive, names) in [
        ("mutex", Primitive::Mutex, Shared(1)),
        ("semaphore of 8", Primitive::Semaphore, Shared(1)),
        ("rw-lock at 90% reads", Primitive::RwLock, Shared(1)),
        ("re-entry, two deep", Primitive::Reentry, Shared(1)),
        ("lock_all of 3", Primitive::LockAll, Shared(100)),
        ("election", Primitive::Election, Shared(1)),
        ("latch: create, wait, count down, delete", Primitive::Latch, Own),
        ("once_per: a run and a skip", Primitive::OncePer, Own),
        ("detach and release", Primitive::Detach, Own),
    ] {
        let shape = Shape::new(4, 16, names);
        let row = format!("{label}; {}", shape.describe());
        let contenders = [Async(primitive), Blocking(primitive)];
        compare(bench, &mut table, &row, shape, &contenders, |it| matches!(it, Async(_)))?;
    }
    Ok(table.rows)
}

fn columns(baseline: &str) -> String {
    format!(
        "Workload (processes x tasks) | Contender | Cycles/s (range) | Ratio to {baseline} | \
         p50 wait | p99 wait | Worst wait | Least / most served task | Server CPU a cycle"
    )
}

fn compare(
    bench: &Bench,
    table: &mut Table,
    row: &str,
    shape: Shape,
    contenders: &[Contender],
    is_baseline: fn(Contender) -> bool,
) -> Result<()> {
    if !table.wants(row) {
        return Ok(());
    }
    let outcomes = bench.interleave(contenders, |&contender| {
        race::run(bench, shape, contender).with_context(|| format!("{row}: {}", contender.label()))
    })?;
    let results = || contenders.iter().zip(&outcomes);
    let baseline = results()
        .filter(|(contender, _)| is_baseline(**contender))
        .map(|(_, rounds)| Spread::of(rounds, |it| it.rate).median)
        .fold(0.0, f64::max);
    for (index, (contender, rounds)) in results().enumerate() {
        let spread = |figure: fn(&Outcome) -> f64| Spread::of(rounds, figure);
        let rate = spread(|it| it.rate);
        let least = count(spread(|it| it.least_served).median);
        let most = count(spread(|it| it.most_served).median);
        table.print(&[
            if index == 0 { row } else { "" },
            contender.label(),
            &rate.show(count),
            &rate.ratio_to(baseline),
            &time(spread(|it| it.median_wait).median),
            &time(spread(|it| it.p99_wait).median),
            &time(spread(|it| it.worst_wait).max),
            &format!("{least} / {most}"),
            &time(spread(|it| it.server_cpu).median),
        ]);
    }
    Ok(())
}
