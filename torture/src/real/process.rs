//! This program, run again as a client.

use std::env;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// It exits when its stdin closes, and is killed on drop.
pub(crate) struct Process {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Process {
    pub(crate) fn start(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let mut child = Command::new(env::current_exe().expect("this program has a path"))
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("cannot start a client");
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        Self { child, output }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("cannot signal a client");
    }

    /// Sends it a line. If it has died, [`hear`](Self::hear) tells.
    pub(crate) fn prompt(&mut self) {
        let _ = writeln!(self.child.stdin.as_ref().expect("it is piped"));
    }

    /// Waits for a line, and returns false if it exits instead.
    pub(crate) fn hear(&mut self) -> bool {
        self.output.read_line(&mut String::new()).is_ok_and(|length| length > 0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
