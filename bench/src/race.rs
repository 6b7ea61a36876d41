//! One timed run of one contender, in worker processes that start together.

use std::io::BufReader;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use redbaton::blocking::Block;
use redis::InfoDict;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use crate::Bench;
use crate::contender::Contender;
use crate::job::{Job, Shape, Tally, receive, send};

/// With the proxy's own cost, a round trip takes about 0.7 ms.
const DELAY_EACH_WAY: Duration = Duration::from_micros(200);
/// Long enough for every worker to hear of the start before it comes.
const NOTICE: Duration = Duration::from_millis(20);

/// Times are in seconds.
pub(crate) struct Outcome {
    pub(crate) rate: f64,
    pub(crate) median_wait: f64,
    pub(crate) p99_wait: f64,
    pub(crate) worst_wait: f64,
    pub(crate) least_served: f64,
    pub(crate) most_served: f64,
    pub(crate) server_cpu: f64,
}

pub(crate) fn run(bench: &Bench, shape: Shape, contender: Contender) -> Result<Outcome> {
    bench.reset("")?.close().block()?;
    let referee = NamedTempFile::new_in(bench.server.dir())?;
    let proxy = bench.server.proxy();
    proxy.delay(DELAY_EACH_WAY);
    let (processes, tasks) = match contender {
        Contender::Ping => (1, 1),
        Contender::LocalMutex => (1, shape.processes * shape.tasks_each),
        _ => (shape.processes, shape.tasks_each),
    };
    let length = bench.options.seconds;
    let mut workers = Vec::new();
    for process in 0..processes {
        workers.push(Worker::start(&Job {
            url: if shape.delayed { proxy.url() } else { bench.server.url() },
            referee: referee.path().to_owned(),
            contender,
            shape,
            flavor: bench.options.flavor,
            tasks: process * tasks..(process + 1) * tasks,
            warm_up: length / 5,
            length,
        })?);
    }
    let cpu_before = server_cpu(bench)?;
    ask::<String>(&mut workers, &(SystemTime::now() + NOTICE))?;
    let cpu = server_cpu(bench)? - cpu_before;
    let reports = ask::<Vec<Tally>>(&mut workers, &"report")?;
    Ok(summarize(reports.into_iter().flatten().collect(), length, cpu))
}

fn server_cpu(bench: &Bench) -> Result<f64> {
    let info: InfoDict = bench.server.query(&["INFO", "cpu"]);
    let seconds = |field| info.get::<f64>(field).context("INFO shows no CPU time");
    Ok(seconds("used_cpu_user")? + seconds("used_cpu_sys")?)
}

fn summarize(tallies: Vec<Tally>, length: Duration, server_cpu: f64) -> Outcome {
    let served = || tallies.iter().map(|tally| tally.served as f64);
    let mut waits: Vec<f32> = tallies.iter().flat_map(|tally| &tally.waits).copied().collect();
    waits.sort_unstable_by(f32::total_cmp);
    let percentile = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1].into();
    Outcome {
        rate: served().sum::<f64>() / length.as_secs_f64(),
        median_wait: percentile(50),
        p99_wait: percentile(99),
        worst_wait: percentile(100),
        least_served: served().fold(f64::INFINITY, f64::min),
        most_served: served().fold(0.0, f64::max),
        server_cpu: server_cpu / tallies.iter().map(|tally| tally.cycles as f64).sum::<f64>(),
    }
}

/// Tells every worker before it listens to any.
fn ask<T: DeserializeOwned>(workers: &mut [Worker], message: &impl Serialize) -> Result<Vec<T>> {
    for worker in &mut *workers {
        send(&mut worker.input, message)?;
    }
    workers.iter_mut().map(|worker| receive(&mut worker.output)).collect()
}

struct Worker {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Worker {
    fn start(job: &Job) -> Result<Self> {
        let mut process = Command::new(std::env::current_exe()?)
            .arg("--worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut worker = Self {
            input: process.stdin.take().expect("stdin is piped"),
            output: BufReader::new(process.stdout.take().expect("stdout is piped")),
            process,
        };
        ask::<String>(std::slice::from_mut(&mut worker), job)?;
        Ok(worker)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
