//! A worker process: takes a job, says that it is ready, takes a start time, runs and reports.

use std::io::{stdin, stdout};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures_util::future::try_join_all;
use redbaton::blocking::Block;
use tokio::runtime::Builder;

use crate::contender::{Connected, Contender};
use crate::job::{Flavor, Job, Tally, receive, send};
use crate::referee::Referee;

const OVERTIME: Duration = Duration::from_secs(60);

pub(crate) fn main() -> Result<()> {
    let job: Job = receive(stdin().lock())?;
    exit_if_stuck(job.warm_up + job.length + OVERTIME);
    let mut runtime = match (job.contender, job.flavor) {
        (Contender::MultiThread(_), _) | (_, Flavor::MultiThread) => Builder::new_multi_thread(),
        (_, Flavor::CurrentThread) => Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().max_blocking_threads(job.tasks.len()).build()?;
    let referee = Referee::open(&job.referee, job.shape)?;
    let lock = runtime.block_on(job.contender.connect(&job.url, job.shape.name_count()))?;

    send(stdout(), &"ready")?;
    let start: SystemTime = receive(stdin().lock())?;
    thread::sleep(start.duration_since(SystemTime::now()).unwrap_or_default());
    let from = Instant::now() + job.warm_up.saturating_sub(start.elapsed().unwrap_or_default());
    let until = from + job.length;

    let worker = Arc::new(Worker { job, referee, lock, from, until });
    let tasks = worker.job.tasks.clone().map(|task| {
        let run = Arc::clone(&worker).run(task);
        let handle = match worker.job.contender {
            Contender::Blocking(_) => runtime.spawn_blocking(|| run.block()),
            _ => runtime.spawn(run),
        };
        async { handle.await? }
    });
    let tallies = runtime.block_on(try_join_all(tasks))?;
    runtime.block_on(worker.lock.close())?;
    // Encoding the tallies would take a core from workers that are still running.
    send(stdout(), &"done")?;
    receive::<String>(stdin().lock())?;
    send(stdout(), &tallies)
}

fn exit_if_stuck(limit: Duration) {
    thread::spawn(move || {
        thread::sleep(limit);
        eprintln!("a worker is still running after {limit:?}");
        std::process::exit(1);
    });
}

struct Worker {
    job: Job,
    referee: Referee,
    lock: Connected,
    from: Instant,
    until: Instant,
}

impl Worker {
    async fn run(self: Arc<Self>, task: usize) -> Result<Tally> {
        let mut tally = Tally::default();
        let mut began = Instant::now();
        loop {
            let name = self.job.shape.names.pick(task);
            let entered = self.lock.cycle(&self.referee, name).await?;
            let ended = Instant::now();
            tally.cycles += 1;
            if ended >= self.from {
                tally.waits.push((entered - began).as_secs_f32());
            }
            if ended >= self.until {
                return Ok(tally);
            }
            tally.served += u64::from(ended >= self.from);
            began = ended;
        }
    }
}
