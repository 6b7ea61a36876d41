//! Steps of a server's wall clock.
//!
//! A forward step is safe only while every holder is connected, so it is made under a truce. All
//! clocks agree afterwards and none is behind, or a later loss of data would let tokens fall.

use std::thread;
use std::time::Duration;

use super::deploy::add_client;
use super::{Scene, data, linger, outlast_grace};
use crate::real::{LEASE, OVERLAP};

pub(super) fn step_forward(scene: Scene) {
    let (_truce, step) = (scene.truce.lock(), any_step());
    let_the_absent_expire();
    scene.primary.step_clock_forward(step);
    // A new client has no earlier reading of the clock to go by.
    add_client(scene);
    for node in scene.site.nodes().iter().filter(|node| *node != scene.primary) {
        node.step_clock_forward(step);
    }
    thread::sleep(LEASE);
}

pub(super) fn step_back(scene: Scene) {
    let step = any_step();
    scene.primary.step_clock_back(step);
    outlast_grace();
    let _truce = scene.truce.lock();
    put_right(scene, step);
}

/// Only what the clients remember keeps tokens from falling, so none may be new.
pub(super) fn flush_while_behind(scene: Scene) {
    let (_truce, step) = (scene.truce.lock(), any_step());
    let_the_absent_expire();
    scene.primary.step_clock_back(step);
    linger();
    data::flush(scene);
    outlast_grace();
    put_right(scene, step);
}

fn put_right(scene: Scene, step: Duration) {
    let_the_absent_expire();
    scene.primary.step_clock_forward(step);
    thread::sleep(LEASE);
}

fn let_the_absent_expire() {
    thread::sleep(LEASE + OVERLAP);
}

/// From a quarter of a lease to over an hour, and most often a few leases.
fn any_step() -> Duration {
    (LEASE / 4).mul_f64(50_000_f64.powf(fastrand::f64().powi(2)))
}
