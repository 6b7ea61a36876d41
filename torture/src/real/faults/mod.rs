//! What is done to real servers and their networks. Each fault ends with everything running again.
//!
//! Faults draw on the thread's own random generator, which the run seeds.

mod clock;
mod cluster;
mod data;
mod deck;
mod deploy;
mod network;
mod roles;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use clap::ValueEnum;
use parking_lot::Mutex;
use rig::{Node, Way};

pub(super) use self::data::kill;
pub(crate) use self::deck::Deck;
use super::LEASE;
use super::site::Site;
use crate::history::{Harm, Journal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Fault {
    Cut,
    Partition,
    LateRequests,
    LateReplies,
    LostReplies,
    ShutOut,
    Flush,
    FlushScripts,
    Evict,
    Full,
    RestartEmpty,
    RestartFromSnapshot,
    FreezePrimary,
    FreezeReplica,
    OrderedFailover,
    StaleFailover,
    FailoverAfterKill,
    FailoverAfterFreeze,
    FailoverAfterIsolation,
    FlipRoles,
    RollBack,
    MoveAddress,
    KillSentinel,
    SplitBus,
    Takeover,
    FencedTakeover,
    Reshard,
    ReplaceSource,
    ReplaceTarget,
    ClockForward,
    ClockBack,
    FlushWhileBehind,
    Init,
    InitAfterLoss,
    MixedUrls,
    /// For the negative controls.
    #[value(skip)]
    RestartWithoutGrace,
}

use Fault::*;

/// Where a fault happens.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub(super) site: &'a Site,
    /// The victim, which was a primary when the fault began.
    pub(super) primary: &'a Node,
    pub(super) journal: &'a Journal,
    /// No client is killed or frozen while a fault holds this.
    pub(super) truce: &'a Mutex<()>,
    /// How many faults have yet to end.
    pub(super) running: &'a AtomicUsize,
}

impl<'a> Scene<'a> {
    /// Injects faults side by side, and waits for the site to settle.
    pub(super) fn play(self, faults: &[Fault]) {
        let harms: Vec<_> = faults.iter().flat_map(|fault| fault.harms()).copied().collect();
        self.doing(&harms, &|| {
            thread::scope(|scope| {
                for &fault in faults {
                    let seed = fastrand::u64(..);
                    scope.spawn(move || {
                        fastrand::seed(seed);
                        linger();
                        self.journal.fault(fault);
                        fault.inject(self);
                        self.running.fetch_sub(1, Ordering::Relaxed);
                    });
                }
            });
            // A loss is complete only once it has reached the replicas.
            self.site.settle();
        });
    }

    fn doing(self, harms: &[Harm], action: &dyn Fn()) {
        match harms {
            [] => action(),
            [harm, others @ ..] => self.journal.harm(*harm, || self.doing(others, action)),
        }
    }

    /// The other node of the victim's pair or shard.
    fn replica(self) -> &'a Node {
        self.site.partner_of(self.primary).expect("it has a replica")
    }
}

impl Fault {
    /// Panics if a server refuses, so that a fault is never counted without having happened.
    fn inject(self, scene: Scene) {
        match self {
            Cut => network::cut(scene),
            Partition => network::delay(scene, Way::Both),
            LateRequests => network::delay(scene, Way::Requests),
            LateReplies => network::delay(scene, Way::Replies),
            LostReplies => network::lose_replies(scene),
            ShutOut => network::shut_out(scene),
            Flush => data::flush(scene),
            FlushScripts => data::flush_scripts(scene),
            Evict => data::run_out_of_memory(scene, "allkeys-random"),
            Full => data::run_out_of_memory(scene, "noeviction"),
            RestartEmpty => data::restart_empty(scene),
            RestartFromSnapshot => data::restart_from_snapshot(scene),
            FreezePrimary => roles::freeze(scene.primary, linger),
            FreezeReplica => roles::freeze(scene.replica(), linger),
            OrderedFailover => roles::order_failover(scene),
            StaleFailover => roles::fail_over_to_stale(scene),
            FailoverAfterKill => roles::fail_over_after_kill(scene),
            FailoverAfterFreeze => roles::fail_over_after_freeze(scene),
            FailoverAfterIsolation => roles::fail_over_after_isolation(scene),
            FlipRoles => roles::flip(scene),
            RollBack => roles::roll_back(scene),
            MoveAddress => roles::move_address(scene),
            KillSentinel => roles::kill_sentinels(scene),
            SplitBus => cluster::split_bus(scene),
            Takeover => cluster::take_over(scene),
            FencedTakeover => cluster::take_over_and_fence(scene),
            Reshard => cluster::reshard(scene),
            ReplaceSource => cluster::replace_source(scene),
            ReplaceTarget => cluster::replace_target(scene),
            ClockForward => clock::step_forward(scene),
            ClockBack => clock::step_back(scene),
            FlushWhileBehind => clock::flush_while_behind(scene),
            Init => deploy::init(scene),
            InitAfterLoss => deploy::init_after_loss(scene),
            MixedUrls => deploy::use_direct_url(scene),
            RestartWithoutGrace => deploy::restart_without_grace(scene),
        }
    }

    fn harms(self) -> &'static [Harm] {
        match self {
            Flush | Evict | RestartEmpty | RestartFromSnapshot | InitAfterLoss => &[Harm::DataLoss],
            RestartWithoutGrace => &[Harm::DataLoss],
            // These give the slot or the address to a node that never had its latest data.
            RollBack | ReplaceSource => &[Harm::DataLoss],
            ClockForward => &[Harm::ClockForward],
            ClockBack => &[Harm::ClockBack, Harm::ClockForward],
            FlushWhileBehind => &[Harm::DataLoss, Harm::ClockBack, Harm::ClockForward],
            _ => &[],
        }
    }
}

/// Sleeps for up to two leases.
pub(super) fn linger() {
    sleep_up_to(LEASE * 2);
}

fn sleep_up_to(limit: Duration) {
    thread::sleep(limit.mul_f64(fastrand::f64()));
}

/// Sleeps for long enough that a successor grants, while whoever came before may still answer.
fn outlast_grace() {
    thread::sleep(LEASE * 3);
}
