//! Redisson's JVMs, which are warmed once and kept for every row.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::Bench;
use crate::contender::Contender::Redisson;
use crate::contender::RedissonLock::{self, FairLock, Lock, RwLock, Semaphore};
use crate::job::Names::{self, Own, Shared};
use crate::job::Shape;
use crate::process::Process;
use crate::race::Track;
use crate::results::Record;
use crate::table::{Table, count};

/// A workload with more processes gets several clients in each JVM, as more would warm too slowly.
const JVMS: usize = 4;
const MIX: [(&str, RedissonLock, usize, Names); 6] = [
    ("Own names", Lock, 64, Own),
    ("100 names", Lock, 64, Shared(100)),
    ("One name", Lock, 16, Shared(1)),
    ("Fair lock", FairLock, 16, Shared(1)),
    ("Rw-lock", RwLock, 16, Shared(1)),
    ("Semaphore", Semaphore, 16, Shared(1)),
];
/// The rate can stall for a while before the optimizing compiler has had its turn.
const LEAST_WARM_UP: Duration = Duration::from_secs(45);
/// The rate is flat when so many passes gain no more than `FLAT` on as many before them.
const WINDOW: usize = 3;
const FLAT: f64 = 1.03;

pub(crate) struct Jvms(Vec<Process>);

impl Jvms {
    pub(crate) fn start() -> Result<Self> {
        (0..JVMS).map(|_| Process::jvm()).collect::<Result<_>>().map(Self)
    }

    /// Between races they are suspended, or their compilers and timers would slow other contenders.
    pub(crate) fn lend<T>(
        &mut self,
        processes: usize,
        race: impl FnOnce(&mut [Process]) -> Result<T>,
    ) -> Result<T> {
        let jvms = &mut self.0[..processes.min(JVMS)];
        jvms.iter().try_for_each(|jvm| jvm.signal(Signal::CONT))?;
        let outcome = race(jvms);
        jvms.iter().try_for_each(|jvm| jvm.signal(Signal::STOP))?;
        outcome
    }
}

/// Repeats the mix until its rate is flat, and returns the rate at the end.
pub(crate) fn warm_up(bench: &Bench, track: &mut Track) -> Result<f64> {
    let mut table = table(bench, "Redisson's warm-up");
    let (started, mut rates) = (Instant::now(), Vec::new());
    loop {
        rates.push(pass(bench, track, &mut table, || format!("{:.0?}", started.elapsed()))?);
        let mut windows = rates.rchunks(WINDOW).map(geometric_mean);
        let latest = windows.next().expect("a pass has just run");
        let gain = windows.next().map_or(f64::INFINITY, |earlier| latest / earlier);
        let is_flat = gain <= FLAT && started.elapsed() >= LEAST_WARM_UP;
        if is_flat || started.elapsed() >= bench.options.warm_up {
            let verdict = if is_flat { "Flat" } else { "NOT FLAT when --warm-up ran out" };
            println!("\n{verdict}: the last {WINDOW} passes ran at {gain:.2}x those before.");
            return Ok(latest);
        }
    }
}

/// Shows whether the JVMs went on getting faster while they were measured.
pub(crate) fn check_drift(bench: &Bench, track: &mut Track, warm_rate: f64) -> Result<()> {
    let mut table = table(bench, "Redisson after the last row");
    let rate = pass(bench, track, &mut table, || "all rows".to_owned())?;
    println!("\nThat is {:.2}x its rate at the end of the warm-up.", rate / warm_rate);
    Ok(())
}

fn table<'a>(bench: &'a Bench, title: &'a str) -> Table<'a> {
    let mix = MIX.map(|(label, ..)| label).join(" | ");
    Table::new(bench, title, &format!("Cycles/s after | {mix} | Geometric mean"))
}

fn pass(
    bench: &Bench,
    track: &mut Track,
    table: &mut Table,
    when: impl FnOnce() -> String,
) -> Result<f64> {
    let mut rates = Vec::new();
    for (label, lock, tasks_each, names) in MIX {
        let outcome = track.run(Shape::new(JVMS, tasks_each, names), Redisson(lock));
        rates.push(outcome.with_context(|| format!("{}: {label}", table.title))?.rate);
    }
    let (after, mean) = (when(), geometric_mean(&rates));
    let cells: Vec<_> = rates.iter().copied().map(count).collect();
    table.print(&[&after, &cells.join(" | "), &count(mean)]);
    bench.results.save(&Record::WarmUp { after, rates })?;
    Ok(mean)
}

fn geometric_mean(values: &[f64]) -> f64 {
    values.iter().product::<f64>().powf(1.0 / values.len() as f64)
}
