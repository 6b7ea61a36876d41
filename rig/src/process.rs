//! One run of a server binary.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::port::Port;

const START_LIMIT: Duration = Duration::from_secs(60);

/// How to start a server, the same way each time.
#[derive(Debug)]
pub(crate) struct Launch {
    binary: PathBuf,
    args: Vec<OsString>,
    /// Relative to the server's directory.
    pub(crate) config_file: Option<&'static str>,
    pub(crate) preload: Option<PathBuf>,
}

impl Launch {
    pub(crate) fn new(binary: &Path, args: &[&str]) -> Self {
        Self {
            binary: std::path::absolute(binary).expect("the server's path is empty"),
            args: args.iter().map(OsString::from).collect(),
            config_file: None,
            preload: None,
        }
    }

    pub(crate) fn start(&self, port: &Port, dir: &Path) -> Process {
        let log_path = dir.join("server.log");
        let log = File::create(&log_path).expect("cannot create the server's log");
        let server = Command::new(&self.binary)
            .args(self.config_file)
            .args(["--bind", "127.0.0.1", "--save", "", "--appendonly", "no"])
            .args(["--port", &port.address.port().to_string()])
            .args(&self.args)
            .envs(self.preload.iter().map(|library| ("LD_PRELOAD", library)))
            .current_dir(dir)
            .stdin(Stdio::null())
            .stderr(log.try_clone().expect("cannot share the server's log"))
            .stdout(log)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", self.binary.display()));
        let mut process = Process { undertaker: undertaker(&server, dir), server };
        process.wait_until_ready(&log_path);
        process
    }
}

/// Starts a shell that removes the server if this process dies without running destructors.
fn undertaker(server: &Child, dir: &Path) -> Child {
    Command::new("sh")
        .args(["-c", r#"read -r _; kill -KILL "$0"; rm -rf "$1""#])
        .arg(server.id().to_string())
        .arg(dir)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("cannot start sh")
}

/// A running server, killed on drop.
#[derive(Debug)]
pub(crate) struct Process {
    server: Child,
    undertaker: Child,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.server.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.server), signal).expect("cannot signal the server");
    }

    /// Unlike an answer on the port, the log proves that this very process is the listener.
    fn wait_until_ready(&mut self, log_path: &Path) {
        let started = Instant::now();
        loop {
            let exit = self.server.try_wait().expect("cannot wait for the server");
            let log = fs::read(log_path).expect("cannot read the server's log");
            let log = String::from_utf8_lossy(&log).to_lowercase();
            assert!(exit.is_none(), "the server exited at start:\n{log}");
            if log.contains("ready to accept connections") || log.contains("sentinel id is") {
                return;
            }
            assert!(started.elapsed() < START_LIMIT, "the server hangs:\n{log}");
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for child in [&mut self.undertaker, &mut self.server] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
