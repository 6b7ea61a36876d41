//! One timed run of one contender, in worker processes that start together.

use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use redbaton::blocking::Block;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::Bench;
use crate::contender::Contender;
use crate::job::{Flavor, Job, Shape, Tally};
use crate::jvms::Jvms;
use crate::process::{Process, ask};
use crate::site::Site;

/// With the proxy's own cost, a round trip takes about 0.7 ms.
const DELAY_EACH_WAY: Duration = Duration::from_micros(200);
/// Long enough for every worker to hear of the start before it comes.
const NOTICE: Duration = Duration::from_millis(20);

/// Times are in seconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) rate: f64,
    pub(crate) median_wait: f64,
    pub(crate) p99_wait: f64,
    pub(crate) worst_wait: f64,
    pub(crate) least_served: f64,
    pub(crate) most_served: f64,
    /// What each shard's primary spent, divided by the cycles of all shards.
    pub(crate) server_cpu: Vec<f64>,
}

/// What the runs of one table have in common.
pub(crate) struct Track<'a> {
    pub(crate) site: Site<'a>,
    pub(crate) flavor: Flavor,
    pub(crate) length: Duration,
    pub(crate) jvms: Option<Jvms>,
}

impl<'a> Track<'a> {
    pub(crate) fn new(bench: &Bench, site: Site<'a>) -> Self {
        Self { site, flavor: bench.options.flavor, length: bench.brief(), jvms: None }
    }

    pub(crate) fn run(&mut self, shape: Shape, contender: Contender) -> Result<Outcome> {
        let Self { site, flavor, length, jvms } = self;
        site.reset("")?.close().block()?;
        let referee = NamedTempFile::new_in(site.primaries[0].dir())?;
        let proxy = shape.delayed.then(|| site.primaries[0].proxy());
        let url = match &proxy {
            Some(proxy) => {
                proxy.delay(DELAY_EACH_WAY);
                proxy.url()
            }
            None => site.url_for(contender).to_owned(),
        };
        let tasks =
            if contender == Contender::Ping { 1 } else { shape.processes * shape.tasks_each };
        let race = |workers: &mut [Process]| {
            let tasks_each = tasks / workers.len();
            for (index, worker) in workers.iter_mut().enumerate() {
                let job = Job {
                    url: url.clone(),
                    referee: referee.path().to_owned(),
                    contender,
                    shape,
                    flavor: *flavor,
                    tasks: index * tasks_each..(index + 1) * tasks_each,
                    warm_up: *length / 5,
                    length: *length,
                };
                worker.tell(&job.to_message())?;
            }
            time(site, workers, *length)
        };
        let start =
            |count, start: fn() -> _| (0..count).map(|_| start()).collect::<Result<Vec<_>>>();
        match (contender, jvms) {
            (Contender::Redisson(_), Some(jvms)) => jvms.lend(shape.processes, race),
            (Contender::Go(_), _) => race(&mut start(shape.processes, Process::go)?),
            (Contender::Ping | Contender::LocalMutex, _) => race(&mut [Process::rust()?]),
            _ => race(&mut start(shape.processes, Process::rust)?),
        }
    }
}

fn time(site: &Site, workers: &mut [Process], length: Duration) -> Result<Outcome> {
    workers.iter_mut().try_for_each(|worker| worker.listen::<String>().map(drop))?;
    let before = site.cpu()?;
    let endings = ask::<String>(workers, &(SystemTime::now() + NOTICE))?;
    let cpu: Vec<_> = site.cpu()?.iter().zip(before).map(|(now, before)| now - before).collect();
    let reports = ask::<Vec<Tally>>(workers, &"report")?;
    // A JVM outlives a failure, and is ready for its next job only once it has reported.
    if let Some(failure) = endings.iter().find(|ending| *ending != "done") {
        bail!("{failure}");
    }
    Ok(summarize(reports.into_iter().flatten().collect(), length, &cpu))
}

fn summarize(tallies: Vec<Tally>, length: Duration, server_cpu: &[f64]) -> Outcome {
    let served = || tallies.iter().map(|tally| tally.served as f64);
    let mut waits: Vec<f32> = tallies.iter().flat_map(|tally| &tally.waits).copied().collect();
    waits.sort_unstable_by(f32::total_cmp);
    let percentile = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1].into();
    let cycles: f64 = tallies.iter().map(|tally| tally.cycles as f64).sum();
    Outcome {
        rate: served().sum::<f64>() / length.as_secs_f64(),
        median_wait: percentile(50),
        p99_wait: percentile(99),
        worst_wait: percentile(100),
        least_served: served().fold(f64::INFINITY, f64::min),
        most_served: served().fold(0.0, f64::max),
        server_cpu: server_cpu.iter().map(|seconds| seconds / cycles).collect(),
    }
}
