//! Measures redbaton beside other locks and prints Markdown tables. Run `cargo xtask bench`.

mod command_line;
mod contender;
mod job;
mod peers;
mod primitive;
mod race;
mod referee;
mod scaling;
mod table;
mod worker;
mod workloads;

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use redbaton::Client;
use redbaton::blocking::Block;
use redis::InfoDict;
use rig::Server;

use crate::job::Flavor;

/// Measures redbaton beside other locks, on a throwaway server.
#[derive(Parser)]
struct Options {
    /// The redis-server or valkey-server binary [default: the one on PATH]
    #[arg(long, value_name = "PATH")]
    server: Option<PathBuf>,
    /// How long each run is measured, after a warm-up of a fifth of that
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// How often each run is repeated
    #[arg(long, default_value = "3")]
    rounds: NonZero<usize>,
    /// Keeps the rows whose "table title: row name" contains this text; repeatable
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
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
}

impl Bench {
    /// Empties the server, so that no run pays for an earlier one, and readies the namespace.
    fn reset(&self, query: &str) -> Result<Client> {
        self.server.flush();
        Ok(Client::init(&(self.server.url() + query)).block()?)
    }

    /// Measures each subject once a round, so that a slow spell of the machine hits them all.
    fn interleave<S, T>(
        &self,
        subjects: &[S],
        mut measure: impl FnMut(&S) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let mut samples: Vec<Vec<T>> = subjects.iter().map(|_| Vec::new()).collect();
        for round in 0..self.options.rounds.get() {
            for index in (0..subjects.len()).map(|turn| (turn + round) % subjects.len()) {
                samples[index].push(measure(&subjects[index])?);
            }
        }
        Ok(samples)
    }

    fn print_conditions(&self) -> Result<()> {
        let info: InfoDict = self.server.query(&["INFO", "server"]);
        let version = |name| Some(format!("{name} {}", info.get::<String>(name)?));
        println!(
            "{}; {} cores; {:?} runtime; medians of {} runs of {:?}{}.",
            version("valkey_version")
                .or_else(|| version("redis_version"))
                .unwrap_or_default()
                .replace("_version", ""),
            std::thread::available_parallelism()?,
            self.options.flavor,
            self.options.rounds,
            self.options.seconds,
            if cfg!(debug_assertions) { "; debug build" } else { "" },
        );
        Ok(())
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    if options.worker {
        return worker::main();
    }
    let server = match &options.server {
        Some(binary) => Server::from_binary(binary, &[]),
        None => Server::real(&[]),
    };
    let bench = Bench { options, server };
    bench.print_conditions()?;
    let rows = workloads::beside_peers(&bench)?
        + workloads::primitives(&bench)?
        + scaling::compare(&bench)?
        + command_line::compare(&bench)?;
    ensure!(rows > 0, "no row matches {:?}", bench.options.filter);
    Ok(())
}
