//! Starting worker processes and talking to them.

use std::env;
use std::io::BufReader;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::in_repository;
use crate::job::{receive, send};

const NOT_BUILT: &str = "`cargo xtask bench` builds the peers, and --rust-only leaves them out";
/// The collector with the least overhead for one busy thread, and no checks meant for debugging.
const JVM_OPTIONS: [&str; 6] = [
    "-XX:+UseSerialGC",
    "-Xms512m",
    "-Xmx512m",
    "-XX:+AlwaysPreTouch",
    "-Dio.netty.leakDetection.level=disabled",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

pub(crate) struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn rust() -> Result<Self> {
        Self::start(Command::new(env::current_exe()?).arg("--worker"))
    }

    pub(crate) fn go() -> Result<Self> {
        Self::start(&mut Command::new(in_repository("target/peers/bench-go"))).context(NOT_BUILT)
    }

    pub(crate) fn jvm() -> Result<Self> {
        let paths = ["target/peers/bench-classes", "target/peers/bench-jars/*"].map(in_repository);
        ensure!(paths[0].exists(), NOT_BUILT);
        let mut java = Command::new("java");
        java.args(JVM_OPTIONS).arg("-cp").arg(env::join_paths(paths)?).arg("Worker");
        // If the benchmark is killed, the system hangs up a suspended group that it leaves behind.
        Self::start(java.process_group(0))
    }

    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        Ok(Self {
            input: child.stdin.take().expect("stdin is piped"),
            output: BufReader::new(child.stdout.take().expect("stdout is piped")),
            child,
        })
    }

    pub(crate) fn tell(&mut self, message: &impl Serialize) -> Result<()> {
        send(&mut self.input, message)
    }

    pub(crate) fn listen<T: DeserializeOwned>(&mut self) -> Result<T> {
        receive(&mut self.output)
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Tells every worker before it listens to any.
pub(crate) fn ask<T: DeserializeOwned>(
    workers: &mut [Process],
    message: &impl Serialize,
) -> Result<Vec<T>> {
    workers.iter_mut().try_for_each(|worker| worker.tell(message))?;
    workers.iter_mut().map(Process::listen).collect()
}
