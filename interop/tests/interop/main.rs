//! Shares every foreign format with its real clients, which `cargo xtask peers` installs.

mod actor;
mod case;
mod gains;
mod inspection;
mod peer;
mod plain;
mod replicas;
mod sharing;
mod site;

use std::time::Duration;

/// How long anything that must happen may take.
const PATIENCE: Duration = Duration::from_secs(60);
/// Outlasts every wait, so that an expiry cannot stand in for a release.
const LONG_LEASE: Duration = Duration::from_secs(600);
const LONGEST_RWLOCK_LEASE: Duration = Duration::from_secs(30);
const SHORT_LEASE: Duration = Duration::from_secs(3);
/// Long enough for a wrong grant to show, and for a waiter to fall asleep.
const MOMENT: Duration = Duration::from_millis(150);
