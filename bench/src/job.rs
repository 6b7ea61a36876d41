//! What the benchmark and its worker processes tell each other, as lines of JSON.

use std::io::{BufRead, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contender::Contender;
use crate::peers::LEASE;

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) url: String,
    pub(crate) referee: PathBuf,
    pub(crate) contender: Contender,
    pub(crate) shape: Shape,
    pub(crate) flavor: Flavor,
    /// This worker's tasks, numbered across all workers.
    pub(crate) tasks: Range<usize>,
    pub(crate) warm_up: Duration,
    pub(crate) length: Duration,
}

impl Job {
    /// As its worker reads it. Those under `peers/` take a flat order, with times in nanoseconds.
    pub(crate) fn to_message(&self) -> Value {
        let lock = match self.contender {
            Contender::Redisson(lock) => json!(lock),
            Contender::Go(lock) => json!(lock),
            _ => return json!(self),
        };
        json!({
            "url": self.url,
            "referee": self.referee,
            "lock": lock,
            "names": self.shape.name_count(),
            "shared": matches!(self.shape.names, Names::Shared(_)),
            "tasks": self.tasks,
            "clients": self.tasks.len() / self.shape.tasks_each,
            "lease": LEASE.as_nanos(),
            "hold": self.shape.hold.as_nanos(),
            "warmUp": self.warm_up.as_nanos(),
            "length": self.length.as_nanos(),
        })
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) processes: usize,
    pub(crate) tasks_each: usize,
    pub(crate) names: Names,
    /// Names are padded to this many bytes.
    pub(crate) name_length: usize,
    pub(crate) hold: Duration,
    pub(crate) delayed: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Names {
    Own,
    /// Each cycle picks one of so many at random.
    Shared(usize),
    /// As `Shared`, but the nth name is picked about 1/n as often as the first.
    Skewed(usize),
    /// No name is used twice.
    New,
}

impl Names {
    /// The number of the name for a task's next cycle.
    pub(crate) fn pick(self, task: usize) -> usize {
        match self {
            Self::Own | Self::New => task,
            Self::Shared(count) => fastrand::usize(..count),
            Self::Skewed(count) => ((count + 1) as f64).powf(fastrand::f64()) as usize - 1,
        }
    }
}

impl Shape {
    pub(crate) fn new(processes: usize, tasks_each: usize, names: Names) -> Self {
        Self { processes, tasks_each, names, name_length: 0, hold: Duration::ZERO, delayed: false }
    }

    pub(crate) fn delayed(mut self) -> Self {
        self.delayed = true;
        self
    }

    pub(crate) fn holding(self, hold: Duration) -> Self {
        Self { hold, ..self }
    }

    pub(crate) fn padded_to(self, name_length: usize) -> Self {
        Self { name_length, ..self }
    }

    pub(crate) fn name_count(&self) -> usize {
        match self.names {
            Names::Own | Names::New => self.processes * self.tasks_each,
            Names::Shared(count) | Names::Skewed(count) => count,
        }
    }

    pub(crate) fn describe(&self) -> String {
        let mut text = format!("{} x {}, ", self.processes, self.tasks_each);
        text += &match self.names {
            Names::Own => "own names".to_owned(),
            Names::Shared(1) => "one name".to_owned(),
            Names::Shared(count) => format!("{count} shared names"),
            Names::Skewed(count) => format!("{count} skewed names"),
            Names::New => "new names".to_owned(),
        };
        if self.name_length > 0 {
            text += &format!(" of {} bytes", self.name_length);
        }
        if !self.hold.is_zero() {
            text += &format!(", {:?} hold", self.hold);
        }
        text + if self.delayed { ", delayed" } else { ", loopback" }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum Flavor {
    CurrentThread,
    MultiThread,
}

/// What one task did.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Cycles that ended in the measured time.
    pub(crate) served: u64,
    /// All cycles, including the warm-up and the last one.
    pub(crate) cycles: u64,
    /// In seconds. A wait that outlasts the run counts, or starvation would not show.
    pub(crate) waits: Vec<f32>,
}

pub(crate) fn send(mut pipe: impl Write, message: &impl Serialize) -> Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    Ok(pipe.flush()?)
}

pub(crate) fn receive<T: DeserializeOwned>(mut pipe: impl BufRead) -> Result<T> {
    let mut line = String::new();
    ensure!(pipe.read_line(&mut line)? > 0, "the other process failed");
    Ok(serde_json::from_str(&line)?)
}
