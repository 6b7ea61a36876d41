//! Which faults a topology can have, and which go together.

use clap::ValueEnum;

use super::Fault::{self, *};
use crate::real::Topology;

/// Faults are dealt like cards, so that even a short run has few repeats.
pub(crate) struct Deck {
    all: Vec<Fault>,
    left: Vec<Fault>,
}

impl Deck {
    /// The faults among `chosen` that `topology` can have, if any. To choose none is to choose all.
    pub(crate) fn new(topology: Topology, chosen: &[Fault]) -> Option<Self> {
        let chosen = if chosen.is_empty() { Fault::value_variants() } else { chosen };
        let all: Vec<_> = chosen.iter().copied().filter(|fault| fault.suits(topology)).collect();
        (!all.is_empty()).then_some(Self { all, left: Vec::new() })
    }

    /// One fault, or more often two that are to happen at once.
    pub(crate) fn deal(&mut self) -> Vec<Fault> {
        if self.left.is_empty() {
            let again = self.all.iter().filter(|fault| fault.comes_twice());
            self.left.extend(self.all.iter().chain(again));
        }
        let first = self.left.swap_remove(fastrand::usize(..self.left.len()));
        let mut company = self.all.clone();
        company.retain(|&second| second != first && second.can_join(first));
        // Among so many, the second URL would hardly ever meet a failover.
        if company.contains(&MixedUrls) && fastrand::bool() {
            return vec![first, MixedUrls];
        }
        let second = fastrand::choice(company).filter(|_| fastrand::u8(..3) > 0);
        [first].into_iter().chain(second).collect()
    }
}

impl Fault {
    fn suits(self, topology: Topology) -> bool {
        let shards = topology.shards();
        match self {
            FreezeReplica | OrderedFailover | FailoverAfterKill | FailoverAfterFreeze
            | FlipRoles | StaleFailover => topology != Topology::Single,
            MoveAddress => topology == Topology::Pair,
            // Sentinels do not promote a replica that has never finished a sync.
            RollBack => topology == Topology::Pair || shards > 0,
            KillSentinel | MixedUrls => topology == Topology::Sentinel,
            FailoverAfterIsolation => topology == Topology::Sentinel || shards > 2,
            SplitBus | Takeover | FencedTakeover => shards > 0,
            Reshard | ReplaceSource | ReplaceTarget => shards > 1,
            ClockForward | ClockBack | FlushWhileBehind => cfg!(target_os = "linux"),
            _ => true,
        }
    }

    /// Few topologies have these, and they can make two primaries.
    fn comes_twice(self) -> bool {
        matches!(
            self,
            MoveAddress | SplitBus | Takeover | FencedTakeover | ReplaceSource | ReplaceTarget
        )
    }

    /// Whether it works whatever state `first` has put the servers in, and the two together break
    /// no assumption.
    fn can_join(self, first: Self) -> bool {
        match (self, first) {
            // A forward step may not meet a holder that is cut off, or a grace.
            (_, ClockForward | ClockBack | FlushWhileBehind) => false,
            // Where the data is gone, either sort of URL may come first and shut out the other.
            // Sentinels take up to a second to find a restarted primary, which is more than a grace here.
            (MixedUrls, FailoverAfterKill) => false,
            (MixedUrls, _) => first.harms().is_empty(),
            (Flush, MixedUrls) => false,
            (Cut | Partition | LateRequests | LateReplies | LostReplies | ShutOut, _) => true,
            (Flush | FlushScripts | Init | KillSentinel, _) => true,
            _ => false,
        }
    }
}
