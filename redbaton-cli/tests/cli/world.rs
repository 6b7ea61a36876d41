//! A server, a directory, and `redbaton` processes that use them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rig::Server;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_redbaton");

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A process's state letter, such as `T` for stopped, or `None` if it is dead.
pub(crate) fn state(pid: Pid) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
}

pub(crate) struct World<S = Server> {
    pub server: S,
    pub url: String,
    pub dir: TempDir,
}

impl World {
    /// A real server with its default namespace ready.
    pub(crate) fn new() -> Self {
        let world = Self::without_init(&[]);
        world.call("init --force").exits(0);
        world
    }

    pub(crate) fn without_init(server_args: &[&str]) -> Self {
        let server = Server::real(server_args);
        Self::on(server.url(), server)
    }

    /// Whether the server's data contains `text` anywhere.
    pub(crate) fn stores(&self, text: &str) -> bool {
        let keys: Vec<String> = self.server.query(&["KEYS", "*"]);
        let mut values =
            keys.iter().flat_map(|key| self.server.query::<Vec<Vec<u8>>>(&["HVALS", key]));
        values.any(|value| String::from_utf8_lossy(&value).contains(text))
    }
}

impl<S> World<S> {
    pub(crate) fn on(url: String, server: S) -> Self {
        Self { server, url, dir: TempDir::new().unwrap() }
    }

    /// `redbaton WORDS`, away from the terminal and ignored signals of whoever runs the tests.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new("/usr/bin/env");
        command.args(["--default-signal", BINARY]).args(words.split_whitespace());
        command.env("REDBATON_URL", &self.url).env("REDBATON", BINARY);
        command.current_dir(&self.dir).process_group(0);
        command
    }

    pub(crate) fn call(&self, words: &str) -> Process {
        Process::start(&mut self.command(words))
    }

    /// What `redbaton WORDS --json` prints.
    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Value {
        self.call(&format!("{words} --json")).exits(0).json()
    }

    /// `redbaton run OPTIONS -- sh -c SCRIPT`.
    pub(crate) fn run(&self, options: &str, script: &str) -> Process {
        Process::start(self.command(&format!("run {options} -- sh -c")).arg(script))
    }

    /// A job that has its lock, and keeps it until [`Process::release`].
    pub(crate) fn hold(&self, options: &str) -> Process {
        let holder = self.run(options, "echo held; cat");
        holder.await_stdout("held");
        holder
    }

    /// A job that is in the queue.
    pub(crate) fn queue(&self, options: &str, script: &str) -> Process {
        let waiter = self.run(options, script);
        waiter.await_stderr("waiting for");
        waiter
    }

    /// The status of a try: 0 if the lock is free.
    pub(crate) fn attempt(&self, options: &str) -> i32 {
        self.call(&format!("run -n {options} -- true")).finish().status
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.dir.path().join(file).exists()
    }

    /// Waits for a job to write a line to `file`.
    #[track_caller]
    pub(crate) fn await_line(&self, file: &str) -> String {
        let read = || fs::read_to_string(self.dir.path().join(file)).unwrap_or_default();
        wait_until(&format!("{file} is written"), || read().ends_with('\n'));
        read().trim_end().to_owned()
    }

    #[track_caller]
    pub(crate) fn await_pid(&self, file: &str) -> Pid {
        Pid::from_raw(self.await_line(file).parse().unwrap()).unwrap()
    }
}

/// Killed on drop.
pub(crate) struct Process {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file| File::options().append(true).open(file).unwrap();
        command.stdin(Stdio::piped()).stdout(open(&stdout)).stderr(open(&stderr));
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn await_stdout(&self, text: &str) {
        wait_until(&format!("stdout has {text:?}"), || read(&self.stdout).contains(text));
    }

    #[track_caller]
    pub(crate) fn await_stderr(&self, text: &str) {
        wait_until(&format!("stderr has {text:?}"), || read(&self.stderr).contains(text));
    }

    /// Writes `text` to stdin, and closes it.
    pub(crate) fn answer(mut self, text: &str) -> Self {
        self.child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        self
    }

    /// Closes stdin and expects success.
    #[track_caller]
    pub(crate) fn release(mut self) -> Finished {
        self.child.stdin = None;
        self.exits(0)
    }

    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Finished {
        let finished = self.finish();
        assert_eq!(finished.status, status, "{finished:?}");
        finished
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Finished {
        wait_until("the process exits", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap().code().expect("it was killed by a signal");
        Finished { status, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn shows(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}: {self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}: {self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn never_shows(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} in {self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert_eq!(self.stdout, text, "{self:?}");
        self
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
