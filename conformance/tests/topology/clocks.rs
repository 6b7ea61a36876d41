//! Clients whose wall clocks are wrong, by way of `faketime`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::UNIX_EPOCH;
use std::{env, fs, io, thread};

use redbaton::Client;
use redbaton::blocking::Block;
use rig::Server;
use tempfile::NamedTempFile;

use crate::contest::queue;
use crate::support::{LEASE, brief, clients, get, this_test};

#[test]
fn wrong_and_stepping_clocks_cause_no_early_grant_and_no_reordering() {
    if let Ok(url) = env::var("SKEWED_CLIENT_OF") {
        return contend(&url);
    }
    let server = Server::real(&[]);
    let url = brief(&server.url());
    let [first, last] = clients(&url);
    let guard = get(first.mutex("lock").lock());
    let mut skewed = [300, -300].map(|seconds| Skewed::queue(&url, seconds));
    let wait = queue(&last, "lock");

    let mut tokens = vec![guard.token().get()];
    guard.unlock().block().unwrap();
    for (client, step_to) in skewed.iter_mut().zip([-300, 300]) {
        tokens.push(client.hear());
        client.set_clock(step_to);
        thread::sleep(LEASE);
        client.release(step_to);
    }
    tokens.push(wait.block().unwrap().token().get());
    assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
}

/// The skewed process. It tells the time once queued, its token, and the time when it releases.
fn contend(url: &str) {
    let client = Client::connect(url).block().unwrap();
    let wait = queue(&client, "lock");
    println!("= {}", now());
    let guard = wait.block().unwrap();
    println!("= {}", guard.token());
    io::stdin().lines().next();
    guard.unlock().block().unwrap();
    println!("= {}", now());
}

fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

struct Skewed {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    clock: NamedTempFile,
}

impl Skewed {
    fn queue(url: &str, skew: i64) -> Self {
        let clock = NamedTempFile::new().unwrap();
        fs::write(&clock, format!("{skew:+}")).unwrap();
        // Without its own variable, the library reads the offset from the file each time.
        let mut child = Command::new("faketime")
            .args(["-m", "--exclude-monotonic", "-f", "+0", "env", "-u", "FAKETIME"])
            .args(this_test())
            .env("FAKETIME_TIMESTAMP_FILE", clock.path())
            .env("FAKETIME_NO_CACHE", "1")
            .env("SKEWED_CLIENT_OF", url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("no faketime on PATH; `cargo xtask test` installs it");
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut skewed = Self { child, output, clock };
        skewed.expect_skew(skew);
        skewed
    }

    /// Overwrites in place, so that the library never reads an empty file.
    fn set_clock(&mut self, skew: i64) {
        self.clock.write_all(format!("{skew:+}").as_bytes()).unwrap();
    }

    fn release(&mut self, skew: i64) {
        drop(self.child.stdin.take());
        self.expect_skew(skew);
        assert!(self.child.wait().unwrap().success());
    }

    fn expect_skew(&mut self, skew: i64) {
        assert!(self.hear().abs_diff(now().saturating_add_signed(skew)) < 100);
    }

    fn hear(&mut self) -> u64 {
        self.output.find_map(|line| line.unwrap().strip_prefix("= ")?.parse().ok()).unwrap()
    }
}
