//! `top` and colours, as a terminal emulator sees them.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;

use pty_process::Size;
use pty_process::blocking::{Command, Pty, open};
use redbaton::Client;
use redbaton::blocking::Block;
use rustix::process::{Pid, Signal, kill_process};
use rustix::termios::{LocalModes, tcgetattr};
use vt100::{Color, Parser, Screen};

use crate::world::{BINARY, World, wait_until};

struct Window {
    pty: Pty,
    child: Child,
    emulator: Arc<Mutex<Parser>>,
}

impl Window {
    /// `redbaton WORDS` with these variables, on 24 rows of 120 columns.
    fn open(world: &World, variables: &[&str], words: &str) -> Self {
        let (pty, pts) = open().unwrap();
        pty.resize(Size::new(24, 120)).unwrap();
        let child = Command::new("/usr/bin/env")
            .args(["--default-signal", "-i", "TERM=xterm", &format!("REDBATON_URL={}", world.url)])
            .args(variables)
            .arg(BINARY)
            .args(words.split(' '))
            .spawn(pts)
            .unwrap();
        let emulator = Arc::new(Mutex::new(Parser::new(24, 120, 0)));
        let (mut output, screen) =
            (File::from(pty.as_fd().try_clone_to_owned().unwrap()), Arc::clone(&emulator));
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer) {
                screen.lock().unwrap().process(&buffer[..length]);
            }
        });
        Self { pty, child, emulator }
    }

    fn screen(&self) -> Screen {
        self.emulator.lock().unwrap().screen().clone()
    }

    fn press(&self, keys: &str) {
        (&self.pty).write_all(keys.as_bytes()).unwrap();
    }

    fn resize(&self, rows: u16, columns: u16) {
        self.pty.resize(Size::new(rows, columns)).unwrap();
    }

    /// Waits until the screen shows these texts, in this order.
    #[track_caller]
    fn shows(&self, texts: &[&str]) {
        wait_until(&format!("the screen shows {texts:?}"), || {
            let contents = self.screen().contents();
            texts.iter().try_fold(&contents[..], |rest, it| Some(rest.split_once(it)?.1)).is_some()
        });
    }

    fn has_colour(&self) -> bool {
        let screen = self.screen();
        let mut cells = (0..24).flat_map(|row| (0..120).map(move |column| (row, column)));
        cells.any(|(row, column)| screen.cell(row, column).unwrap().fgcolor() != Color::Default)
    }

    /// Also expects the terminal to be as it was.
    #[track_caller]
    fn exits(mut self, status: i32) {
        wait_until("top exits", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(status));
        wait_until("the screen is back", || !self.screen().alternate_screen());
        assert!(tcgetattr(&self.pty).unwrap().local_modes.contains(LocalModes::ECHO));
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.screen().contents());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn ranks_follows_and_opens_locks_at_any_size() {
    let world = World::new();
    let client = Client::connect(&world.url).block().unwrap();
    let _oldest = client.mutex("oldest\x1b[2J").lock().label("\x1b[H").block().unwrap();
    let holder = world.hold("--label first busiest");
    let _waiter = world.queue("--label second busiest", "cat");

    let top = Window::open(&world, &[], "top -d 50ms");
    top.shows(&["2 names", "waiters 1", "█", "TOKEN", "busiest", "██", "oldest\\u{1b}[2J"]);
    top.press("s");
    top.shows(&["longest held", "oldest", "busiest"]);
    top.press("jj\r");
    top.shows(&["busiest: mutex, 1 holder, 1 waiter", "holder", "first", "second"]);
    holder.release();
    top.shows(&["1 holder, 0 waiters", "second"]);
    top.press("\x7f");
    top.shows(&["TOKEN", "oldest"]);

    top.resize(8, 32);
    wait_until("columns give way", || {
        let contents = top.screen().contents();
        contents.contains("WAITERS") && contents.contains("busiest") && !contents.contains("TOKEN")
    });
    top.resize(1, 1);
    wait_until("one cell is left", || top.screen().contents().trim().len() == 1);
    top.press("jjjj\rq");
    top.exits(0);
}

#[test]
fn owns_up_to_a_missing_namespace_an_outage_and_a_grace() {
    let mut world = World::without_init(&[]);
    world.url += "?failover_overlap=10m";
    let top = Window::open(&world, &[], "top -d 50ms");
    top.shows(&["does not exist"]);
    world.call("init --force").exits(0);
    top.shows(&["0 names"]);
    world.server.stop();
    top.shows(&["out of date"]);
    world.server.start_again();
    top.shows(&["in a grace"]);
    kill_process(Pid::from_child(&top.child), Signal::TERM).unwrap();
    top.exits(143);
}

#[test]
fn colours_go_to_a_terminal_unless_no_color_is_set() {
    let world = World::new();
    let _holder = world.hold("x");
    for (words, last) in [("doctor", "rights"), ("top", "q quit")] {
        for (variables, is_coloured) in [(&[][..], true), (&["NO_COLOR=1"], false)] {
            let window = Window::open(&world, variables, words);
            window.shows(&[last]);
            if words == "top" {
                window.shows(&["█", "TOKEN", "mutex"]);
            }
            assert_eq!(window.has_colour(), is_coloured, "{words} with {variables:?}");
        }
    }
    world.call("doctor").exits(0).never_shows("\x1b");
}
