//! A client process. A line on stdin tells it to finish, and it answers once all its tasks have.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, panic, process, thread};

use clap::Args;
use fastrand::Rng;
use redbaton::Client;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{LEASE, plain, squatter};
use crate::history::Journal;
use crate::workload::{PATIENCE, Task};

/// The first two linger over their locks, and the others make the volume.
pub(super) const FAMILIES: usize = 4;

#[derive(Args)]
pub(crate) struct Worker {
    url: String,
    history: PathBuf,
    seed: u64,
    /// Tasks in each family that does not linger.
    crowd: usize,
    #[arg(action = clap::ArgAction::Set)]
    plain: bool,
}

impl Worker {
    pub(crate) fn run(self) {
        let journal = Journal::append_to(&self.history, process::id());
        let witness = journal.clone();
        panic::set_hook(Box::new(move |panic| witness.wrong(panic.to_string())));
        let stop = Arc::new(AtomicBool::new(false));
        let input = thread::spawn({
            let stop = Arc::clone(&stop);
            move || {
                io::stdin().lines().for_each(|_| stop.store(true, Ordering::Relaxed));
                process::exit(0);
            }
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        // The client stays, so that whatever it goes on renewing by mistake is found.
        let _client = runtime.expect("cannot start a runtime").block_on(self.work(journal, stop));
        println!("finished");
        let _ = input.join();
    }

    async fn work(self, journal: Journal, stop: Arc<AtomicBool>) -> Option<Client> {
        let mut rng = Rng::with_seed(self.seed);
        fastrand::seed(rng.u64(..));
        if self.plain {
            plain::run(&self.url, &journal, rng, &stop).await;
            return None;
        }
        let client = loop {
            match Client::connect(&self.url).await {
                Ok(client) => break client,
                Err(redbaton::Error::Unreachable(_)) => sleep(LEASE / 4).await,
                Err(error) => panic!("cannot connect: {error}"),
            }
        };
        let mut tasks = JoinSet::new();
        for family in 0..FAMILIES {
            let lingers = family < 2;
            for _ in 0..if lingers { 2 } else { self.crowd } {
                let (client, journal, stop) = (client.clone(), journal.clone(), Arc::clone(&stop));
                let rng = rng.fork();
                tasks.spawn(
                    Task { client, journal, rng, family, lease: LEASE, lingers, stop }.run(),
                );
            }
        }
        tasks.spawn({
            let (client, journal, stop) = (client.clone(), journal.clone(), Arc::clone(&stop));
            async move { squatter::squat(&client, &journal, || stop.load(Ordering::Relaxed)).await }
        });
        while !stop.load(Ordering::Relaxed) {
            sleep(LEASE / 4).await;
            // A blocked runtime makes the client take its sockets back, whatever is on its way.
            if rng.u8(..8) == 0 {
                thread::sleep(LEASE.mul_f64(2.0 * rng.f64().powi(8)));
            }
        }
        if timeout(PATIENCE, tasks.join_all()).await.is_err() {
            journal.wrong("a waiter never finished");
        }
        Some(client)
    }
}
