//! Job control, typed into an interactive shell on a pseudo-terminal.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::{fs, thread};

use pty_process::blocking::{Command, Pty, open};
use rustix::process::Pid;
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};

use crate::world::{BINARY, World, state, wait_until};

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

/// Notes its id, then copies one line from the terminal to a file.
const READER: &str = "sh -c 'echo $$ >job; read -r line </dev/tty; echo $line >heard'";

struct Session {
    world: World,
    pty: Pty,
    shell: Child,
}

impl Session {
    fn new() -> Self {
        let world = World::new();
        let (pty, pts) = open().unwrap();
        let shell = Command::new("env")
            .args(["--default-signal", "bash", "--norc", "--noediting", "-i"])
            .envs([("REDBATON_URL", world.server.url().as_str()), ("R", BINARY), ("HISTFILE", "")])
            .current_dir(&world.dir)
            .spawn(pts)
            .unwrap();
        let mut screen = File::from(pty.as_fd().try_clone_to_owned().unwrap());
        let mut transcript = File::create(world.dir.path().join("transcript")).unwrap();
        thread::spawn(move || io::copy(&mut screen, &mut transcript));
        Self { world, pty, shell }
    }

    fn press(&self, keys: &str) {
        (&self.pty).write_all(keys.as_bytes()).unwrap();
    }

    fn enter(&self, line: &str) {
        self.press(&format!("{line}\n"));
    }

    fn transcript(&self) -> String {
        fs::read_to_string(self.world.dir.path().join("transcript")).unwrap()
    }

    #[track_caller]
    fn await_text(&self, text: &str) {
        wait_until(&format!("the screen shows {text:?}"), || self.transcript().contains(text));
    }

    #[track_caller]
    fn await_foreground(&self, group: Pid) {
        wait_until("the terminal changes hands", || tcgetpgrp(&self.pty) == Ok(group));
    }

    /// Waits for the job to note its id and to have the terminal.
    #[track_caller]
    fn await_job(&self) -> Pid {
        let job = self.world.await_pid("job");
        self.await_foreground(job);
        job
    }

    /// Waits for the prompt, and returns `$?`.
    #[track_caller]
    fn status(&self) -> String {
        self.await_foreground(Pid::from_child(&self.shell));
        self.enter("echo $? >status");
        self.world.await_line("status")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.transcript());
        }
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

#[test]
fn job_has_the_terminal_and_a_calling_script_gets_it_back() {
    let session = Session::new();
    session.enter(&format!("($R run x -- ./absent; $R run x -- {READER}; head -n1 >after)"));
    session.await_job();
    session.enter("one\ntwo");
    assert_eq!(session.world.await_line("heard"), "one");
    assert_eq!(session.world.await_line("after"), "two");
}

#[test]
fn ctrl_c_ends_the_job_and_the_calling_script() {
    let session = Session::new();
    session.enter(r#"bash -c '$R run x -- sh -c "echo \$\$ >job; exec cat"; echo >went-on'"#);
    session.await_job();
    session.press(CTRL_C);
    assert_eq!(session.status(), "130");
    assert!(!session.world.has("went-on"));
    assert_eq!(session.world.attempt("x"), 0);
}

#[test]
fn ctrl_c_ends_a_wait_and_the_calling_script() {
    let session = Session::new();
    let _holder = session.world.hold("x");
    session.enter("bash -c '$R run x -- true; echo >went-on'");
    session.await_text("waiting for");
    session.press(CTRL_C);
    assert_eq!(session.status(), "130");
    assert!(!session.world.has("went-on"));
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    for rest in ["", "| cat"] {
        let session = Session::new();
        session.enter(&format!("$R run x -- {READER} {rest}"));
        let job = session.await_job();
        wait_until("the job reads", || state(job) == Some('S'));
        session.press(CTRL_Z);
        assert_eq!(session.status(), "148");
        assert_eq!(state(job), Some('T'));
        session.enter("fg");
        session.await_job();
        session.enter("hello");
        assert_eq!(session.world.await_line("heard"), "hello");
    }
}

#[test]
fn job_that_stays_suspended_is_dead_before_the_lock_passes_on() {
    let session = Session::new();
    session.enter(&format!("$R run --lease 3s x -- {READER}"));
    let job = session.await_job();
    session.press(CTRL_Z);
    let _successor = session.world.hold("x");
    assert_eq!(state(job), None);
    session.enter("fg; echo $? >status");
    assert_eq!(session.world.await_line("status"), "76");
}

#[test]
fn background_job_that_reads_stops_until_fg() {
    let session = Session::new();
    session.enter(&format!("set -b; $R run x -- {READER} &"));
    session.await_text("Stopped");
    session.enter("fg");
    session.await_job();
    session.enter("hello");
    assert_eq!(session.world.await_line("heard"), "hello");
}

#[test]
fn pipeline_keeps_the_terminal_and_its_keys_reach_the_job() {
    let session = Session::new();
    session.enter("$R run x -- sh -c 'echo $$ >job; exec sleep 120' | head -n1 /dev/tty >pager");
    let job = session.world.await_pid("job");
    session.enter("hello");
    assert_eq!(session.world.await_line("pager"), "hello");
    session.press(CTRL_Z);
    session.await_text("Stopped");
    assert_eq!(state(job), Some('T'));
    session.enter("fg");
    wait_until("the job goes on", || state(job) == Some('S'));
    session.press(CTRL_C);
    wait_until("the job dies", || state(job).is_none());
}

#[test]
fn job_and_pager_share_the_terminal_on_demand() {
    let session = Session::new();
    let job = "sh -c 'echo $$ >job; head -n1 /dev/tty; exec sleep 120'";
    session
        .enter(&format!("$R run x -- {job} | sh -c 'head -n1 >piped; head -n1 /dev/tty >pager'"));
    session.await_job();
    session.enter("one\ntwo");
    assert_eq!(session.world.await_line("piped"), "one");
    assert_eq!(session.world.await_line("pager"), "two");
}

#[test]
fn nested_job_in_a_pipeline_gets_the_terminal() {
    let session = Session::new();
    session.enter(&format!("$R run x -- $R run y -- {READER} | cat"));
    session.await_job();
    session.enter("hello");
    assert_eq!(session.world.await_line("heard"), "hello");
}

#[test]
fn terminal_modes_are_restored_after_a_killed_job() {
    let session = Session::new();
    session.enter("$R run x -- sh -c 'stty -echo; echo $$ >job; kill -KILL $$'");
    session.world.await_pid("job");
    assert_eq!(session.status(), "137");
    assert!(tcgetattr(&session.pty).unwrap().local_modes.contains(LocalModes::ECHO));
}

#[test]
fn ctrl_c_reaches_a_daemon_once_the_command_has_exited() {
    let session = Session::new();
    session.enter("$R run x -- setsid -f sh -c 'echo $$ >job; exec sleep 120'; echo $? >status");
    let daemon = session.world.await_pid("job");
    session.await_text("the command has exited");
    session.press(CTRL_C);
    assert_eq!(session.world.await_line("status"), "0");
    assert_eq!(state(daemon), None);
}

#[test]
fn ctrl_c_that_ends_the_command_also_ends_its_work_under_timeout() {
    let session = Session::new();
    let work = r#"timeout 120 sh -c "echo \$\$ >work; exec sleep 120""#;
    session.enter(&format!("$R run x -- sh -c '{work} & echo $$ >job; exec cat'"));
    let work = session.world.await_pid("work");
    session.await_job();
    session.press(CTRL_C);
    assert_eq!(session.status(), "130");
    assert_eq!(state(work), None);
}
