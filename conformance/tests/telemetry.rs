//! A log writer and a metrics recorder that block. Both are the whole process's.

use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::RwLock;
use redbaton::blocking::Block;
use redbaton::{Client, Loss};
use rig::Server;

const LEASE: Duration = Duration::from_millis(1500);

static LOGS: RwLock<()> = RwLock::new(());
static METRICS: RwLock<()> = RwLock::new(());

struct Gated;

impl Recorder for Gated {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        drop(METRICS.read());
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        drop(METRICS.read());
        Histogram::noop()
    }
}

/// Loses one lock, which is logged, and keeps another for longer than its lease.
fn work(client: &Client) {
    let kept = client.mutex("kept").lock().block().unwrap();
    let lost = client.mutex("lost").lock().max_hold(LEASE / 10).block().unwrap();
    assert_eq!(lost.lost().block(), Loss::MaxHold);
    drop(lost);
    thread::sleep(LEASE * 2);
    assert!(kept.is_held());
    kept.unlock().block().unwrap();
}

#[test]
fn neither_delays_a_renewal_or_a_guard() {
    metrics::set_global_recorder(Gated).unwrap();
    let writer = || {
        drop(LOGS.read());
        io::sink()
    };
    tracing_subscriber::fmt().with_writer(writer).init();
    let server = Server::real(&[]);
    let url = format!("{}?max_lease={LEASE:?}", server.url());
    let client = Client::force_init(url).block().unwrap();
    for gate in [&LOGS, &METRICS] {
        let _shut = gate.write();
        let (client, (finish, finished)) = (client.clone(), mpsc::channel());
        thread::spawn(move || {
            work(&client);
            finish.send(())
        });
        finished.recv_timeout(LEASE * 20).expect("it hangs or fails");
    }
}
