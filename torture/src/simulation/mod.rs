//! The real client and the real Lua on `memory://`, in virtual time, under faults from a seed.

mod cluster;
mod faults;
mod host;
mod node;
mod resp;
mod roles;
mod scenario;
mod sentinel;
mod world;

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::time::Duration;
use std::{panic, thread};

use clap::Args;
use fastrand::Rng;
use tokio::time::sleep;

use self::world::Topology;
use crate::checker::{Verdict, check};
use crate::history::Event;

const LEASE: Duration = Duration::from_millis(400);
/// Seeds are shared out in lots, and judged in order, so the number of jobs changes no report.
const LOT: u64 = 100;

thread_local! {
    /// Tokio swallows the panic of a task, such as a client's driver.
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

#[derive(Args)]
pub(crate) struct Simulate {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many seeds
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// Use this topology for every seed, instead of the one that it chooses
    #[arg(long)]
    topology: Option<Topology>,
    /// How many threads [default: one for each core]
    #[arg(long)]
    jobs: Option<NonZeroUsize>,
    /// Go on after a violation
    #[arg(long)]
    keep_going: bool,
    /// Print each history
    #[arg(long)]
    print: bool,
    /// Take the grace out, which must fail
    #[arg(long)]
    no_grace: bool,
}

impl Simulate {
    pub(crate) fn run(&self) -> Verdict {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICKED.set(true);
            print(panic);
        }));
        let mut total = Verdict::default();
        let end = self.seed.saturating_add(self.seeds);
        for first in (self.seed..end).step_by(LOT as usize) {
            for (seed, history) in self.histories(first, end.min(first.saturating_add(LOT))) {
                if self.print {
                    history.iter().for_each(|event| println!("{event}"));
                }
                let mut verdict = check(&history);
                for what in &mut verdict.violations {
                    *what = format!("seed {seed}: {what}");
                }
                total.add(verdict);
                if !total.violations.is_empty() && !self.keep_going {
                    return total;
                } else if (seed + 1).is_multiple_of(10_000) {
                    println!("to seed {seed}: {total}");
                }
            }
        }
        total
    }

    fn histories(&self, first: u64, end: u64) -> Vec<(u64, Vec<Event>)> {
        let jobs = self.jobs.or_else(|| thread::available_parallelism().ok());
        let seeds = parking_lot::Mutex::new(first..end);
        let work = || {
            let seeds = std::iter::from_fn(|| seeds.lock().next());
            seeds.map(|seed| (seed, self.history(seed))).collect::<Vec<_>>()
        };
        let mut histories: Vec<_> = thread::scope(|scope| {
            let jobs: Vec<_> =
                (0..jobs.map_or(1, usize::from)).map(|_| scope.spawn(work)).collect();
            jobs.into_iter().flat_map(|job| job.join().expect("panics are caught")).collect()
        });
        histories.sort_by_key(|(seed, _)| *seed);
        histories
    }

    /// Returns the history of one seed, which is the same every time.
    fn history(&self, seed: u64) -> Vec<Event> {
        let history = panic::catch_unwind(|| {
            let mut rng = Rng::with_seed(seed);
            let topology = self.topology.unwrap_or(Topology::choose(&mut rng));
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(true).build();
            let scenario = scenario::play(topology, rng, self.no_grace);
            runtime.expect("cannot start a runtime").block_on(scenario)
        });
        let mut history = history.unwrap_or_default();
        history.extend(PANICKED.take().then(|| Event::Wrong("a panic".to_owned())));
        history
    }
}

fn up_to(rng: &mut Rng, longest: Duration) -> Duration {
    Duration::from_millis(rng.u64(..=longest.as_millis() as u64))
}

async fn pause(rng: &mut Rng, longest: Duration) {
    sleep(up_to(rng, longest)).await;
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
