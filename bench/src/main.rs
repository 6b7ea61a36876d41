//! Measures redbaton beside other locks and prints Markdown tables. Run `cargo xtask bench`.

mod chart;
mod command_line;
mod comparison;
mod contender;
mod job;
mod jvms;
mod peers;
mod primitive;
mod process;
mod race;
mod referee;
mod results;
mod scaling;
mod site;
mod table;
mod target;
mod wide;
mod worker;
mod workloads;

use std::cell::Cell;
use std::env;
use std::num::NonZero;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use redis::InfoDict;
use rig::Server;

use crate::job::Flavor;
use crate::results::{Record, Results};
use crate::site::Site;

/// The variable from which the rig learns what binary to start.
const SERVER: &str = "REDBATON_TEST_SERVER";

/// Measures redbaton beside other locks, on a throwaway server.
#[derive(Parser)]
struct Options {
    /// The redis-server or valkey-server binary [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    server: Option<PathBuf>,
    /// How long each run beside peers is measured, after a fifth of that to warm up. Other runs
    /// take half as long
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// How often each run is repeated
    #[arg(long, default_value = "3")]
    rounds: NonZero<usize>,
    /// Keeps the rows whose "table title: row name" contains this text; repeatable
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    /// Leaves out Redisson and the Go peers
    #[arg(long)]
    rust_only: bool,
    /// How long Redisson may take to reach a flat rate
    #[arg(long, default_value = "150", value_name = "SECONDS", value_parser = parse_seconds)]
    warm_up: Duration,
    /// Saves every round's figures as lines of JSON
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Measures nothing, and draws docs/performance.svg from what --out saved
    #[arg(long, value_name = "FILE", exclusive = true)]
    chart: Option<PathBuf>,
    /// The workers' Tokio runtime
    #[arg(long, value_enum, default_value_t = Flavor::CurrentThread)]
    flavor: Flavor,
    #[arg(long, hide = true)]
    worker: bool,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = redbaton::parse_duration(text)?;
    ensure!(!seconds.is_zero(), "a run must take some time");
    Ok(seconds)
}

struct Bench {
    options: Options,
    server: Server,
    results: Results,
    failures: Cell<usize>,
}

impl Bench {
    fn site(&self) -> Site<'_> {
        Site::single(&self.server)
    }

    /// The length of a run outside the table of peers.
    fn brief(&self) -> Duration {
        self.options.seconds / 2
    }

    /// Measures each subject once a round, so that a slow spell of the machine hits them all.
    /// A subject that fails sits out the later rounds.
    fn interleave<S, T>(
        &self,
        subjects: &[S],
        mut measure: impl FnMut(&S) -> Result<T>,
    ) -> Vec<Result<Vec<T>>> {
        let mut samples: Vec<Result<Vec<T>>> = subjects.iter().map(|_| Ok(Vec::new())).collect();
        for round in 0..self.options.rounds.get() {
            for index in (0..subjects.len()).map(|turn| (turn + round) % subjects.len()) {
                let Ok(rounds) = &mut samples[index] else { continue };
                match measure(&subjects[index]) {
                    Ok(sample) => rounds.push(sample),
                    Err(error) => samples[index] = Err(error),
                }
            }
        }
        samples
    }

    /// Fails the benchmark only at its end, so that the other rows are not lost.
    fn note_failure(&self, error: &anyhow::Error) {
        eprintln!("failed: {error:#}");
        self.failures.update(|failures| failures + 1);
    }

    fn conditions(&self) -> Result<String> {
        let info: InfoDict = self.server.query(&["INFO", "server"]);
        let version = |name| Some(format!("{name} {}", info.get::<String>(name)?));
        Ok(format!(
            "{}; {} cores; {:?} runtime; medians of {} runs of {:?} beside peers, else {:?}{}.",
            version("valkey_version")
                .or_else(|| version("redis_version"))
                .unwrap_or_default()
                .replace("_version", ""),
            std::thread::available_parallelism()?,
            self.options.flavor,
            self.options.rounds,
            self.options.seconds,
            self.brief(),
            if cfg!(debug_assertions) { "; debug build" } else { "" },
        ))
    }
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.worker {
        return worker::main();
    }
    if let Some(results) = &options.chart {
        return chart::draw(results, &in_repository("docs/performance.svg"));
    }
    match &options.server {
        // Setting a variable of this very process would be `unsafe`.
        Some(binary) if env::var_os(SERVER).is_none_or(|chosen| chosen != *binary) => {
            let mut again = Command::new(env::current_exe()?);
            Err(again.args(env::args_os().skip(1)).env(SERVER, binary).exec().into())
        }
        _ => measure(options),
    }
}

fn measure(options: Options) -> Result<()> {
    let started = Instant::now();
    let results = Results::create(options.out.as_deref())?;
    let bench = Bench { options, server: Server::real(&[]), results, failures: Cell::new(0) };
    let conditions = bench.conditions()?;
    println!("{conditions}");
    bench.results.save(&Record::Conditions(conditions))?;

    let mut verdicts = Vec::new();
    let rows = workloads::beside_peers(&bench, &mut verdicts)?
        + command_line::compare(&bench, &mut verdicts)?;
    target::summarize(&bench, verdicts)?;
    let rows =
        rows + workloads::primitives(&bench)? + wide::compare(&bench)? + scaling::compare(&bench)?;

    println!("\nMeasured in {:.0?}.", started.elapsed());
    ensure!(bench.failures.get() == 0, "{} of the measurements failed", bench.failures.get());
    ensure!(rows > 0, "no row matches {:?}", bench.options.filter);
    Ok(())
}
