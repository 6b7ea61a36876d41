//! The workloads that have targets, and one for each primitive.

use std::time::Duration;

use anyhow::Result;

use crate::Bench;
use crate::comparison::Comparison;
use crate::contender::Contender::{
    self, Async, Blocking, Go, LocalMutex, MultiThread, Ping, Redisson, Rslock, SetNx,
};
use crate::contender::GoLock::{Redsync, Rueidislock};
use crate::contender::RedissonLock::{self, FairLock, Lock};
use crate::job::Names::{Own, Shared};
use crate::job::Shape;
use crate::jvms::{self, Jvms};
use crate::primitive::Primitive;
use crate::race::Track;
use crate::target::Rival::{BestPeer, Only};
use crate::target::Target::{self, DropRate, Evenness, P99Wait, Rate, WorstWait};
use crate::target::Verdict;

pub(crate) const BESIDE_PEERS: &str = "Beside peers";

struct Workload {
    row: String,
    shape: Shape,
    /// The first is the one that the targets are for.
    contenders: Vec<Contender>,
    targets: Vec<Target>,
}

impl Workload {
    fn mutex(shape: Shape, extras: &[Contender], targets: &[Target]) -> Self {
        let peers = [Rslock, SetNx, Go(Redsync), Go(Rueidislock), Redisson(Lock)];
        let contenders = [&[Async(Primitive::Mutex)], &peers[..], extras].concat();
        Self { row: shape.describe(), shape, contenders, targets: targets.to_vec() }
    }

    fn duel(label: &str, shape: Shape, ours: Primitive, theirs: RedissonLock, ratio: f64) -> Self {
        Self {
            row: format!("{label}; {}", shape.describe()),
            shape,
            contenders: vec![Async(ours), Redisson(theirs)],
            targets: vec![Rate(ratio, Only(Redisson(theirs)))],
        }
    }
}

fn with_targets() -> Vec<Workload> {
    let (mutex, duel) = (Workload::mutex, Workload::duel);
    let apart = Shape::new(4, 64, Own);
    let mixed = Shape::new(4, 64, Shared(100));
    let crowd = Shape::new(4, 16, Shared(1));
    let singles = Shape::new(8, 1, Shared(1));
    let holding = crowd.holding(Duration::from_millis(1));
    let alone = Shape::new(1, 1, Own);
    let (fair, dropping) = (Redisson(FairLock), Async(Primitive::DroppedMutex));
    vec![
        mutex(apart, &[], &[Rate(2.5, BestPeer), Rate(10.0, Only(Redisson(Lock)))]),
        mutex(mixed, &[fair], &[Rate(2.0, BestPeer), P99Wait(0.25, BestPeer)]),
        mutex(crowd, &[fair], &[Rate(15.0, BestPeer), Evenness(1.05)]),
        mutex(crowd.delayed(), &[fair], &[Rate(15.0, BestPeer)]),
        mutex(
            singles.delayed(),
            &[fair, Ping],
            &[Rate(0.9, Only(Ping)), WorstWait(0.25, BestPeer)],
        ),
        mutex(holding.delayed(), &[fair, LocalMutex], &[Rate(0.9, Only(LocalMutex))]),
        mutex(
            alone.delayed(),
            &[dropping, Ping],
            &[DropRate(0.9, Only(Ping)), Rate(0.95, BestPeer)],
        ),
        mutex(alone, &[dropping, Ping], &[DropRate(1.5, BestPeer), Rate(0.9, BestPeer)]),
        duel("semaphore of 8", crowd, Primitive::Semaphore, RedissonLock::Semaphore, 3.0),
        duel("rw-lock at 90% reads", crowd, Primitive::RwLock, RedissonLock::RwLock, 3.0),
        duel("Redisson format", apart, Primitive::Rlock, Lock, 5.0),
    ]
}

pub(crate) fn beside_peers(bench: &Bench, verdicts: &mut Vec<Verdict>) -> Result<usize> {
    let mut comparison = Comparison::new(bench, BESIDE_PEERS, "best peer", Contender::is_peer);
    let mut workloads = with_targets();
    workloads.retain(|workload| comparison.table.wants(&workload.row));
    let mut track = Track { length: bench.options.seconds, ..Track::new(bench, bench.site()) };
    let mut warm_rate = None;
    if !bench.options.rust_only && !workloads.is_empty() {
        track.jvms = Some(Jvms::start()?);
        warm_rate = Some(jvms::warm_up(bench, &mut track)?);
    }
    for Workload { row, shape, contenders, targets } in workloads {
        let entries = comparison.add(&mut track, &row, shape, &contenders)?;
        verdicts.extend(targets.iter().map(|target| target.judge(&row, contenders[0], &entries)));
    }
    if let Some(Err(error)) = warm_rate.map(|rate| jvms::check_drift(bench, &mut track, rate)) {
        bench.note_failure(&error);
    }
    Ok(comparison.table.rows)
}

pub(crate) fn primitives(bench: &Bench) -> Result<usize> {
    let mut comparison = Comparison::new(bench, "Primitives", "async", |it| matches!(it, Async(_)));
    let mut track = Track::new(bench, bench.site());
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
        let contenders = [Async(primitive), MultiThread(primitive), Blocking(primitive)];
        comparison.add(&mut track, &row, shape, &contenders)?;
    }
    Ok(comparison.table.rows)
}
