//! Who is primary, according to Sentinels or to a cluster's own nodes, and when that is settled.
//!
//! A deposed primary may go on answering, so it is never asked on its own authority.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::address::Address;

/// One witness's account.
#[derive(Clone, Debug)]
pub(super) struct Testimony {
    pub(super) witness: String,
    /// The witnesses whose majority decides, as this one knows them.
    pub(super) panel: Vec<(String, Address)>,
    /// How many a majority is counted among. It may be more than this one knows of.
    pub(super) seats: usize,
    /// In order of slot.
    pub(super) primaries: Vec<(RangeInclusive<u16>, Address)>,
    /// Nodes to ask if the panel is gone.
    pub(super) reserves: Vec<Address>,
    /// How many replicas of each primary could be promoted.
    pub(super) replicas: BTreeMap<Address, usize>,
}

/// What a majority says of one slot.
pub(super) struct Verdict {
    pub(super) primary: Address,
    /// The most that any witness would promote.
    pub(super) replicas: usize,
    /// The majority is the primary itself, as in a cluster of one shard.
    pub(super) is_own_witness: bool,
}

impl Testimony {
    fn primary(&self, slot: u16) -> Option<&Address> {
        let index = self.primaries.partition_point(|(slots, _)| *slots.end() < slot);
        self.primaries.get(index).filter(|(slots, _)| slots.contains(&slot)).map(|(_, node)| node)
    }
}

/// The testimonies of one round of questions.
#[derive(Default)]
pub(super) struct Hearing(pub(super) Vec<Testimony>);

impl Hearing {
    pub(super) fn verdict(&self, slot: u16) -> Option<Verdict> {
        let (one, primary) = self.0.iter().find_map(|one| {
            let primary = one.primary(slot)?;
            let agrees = |other: &Testimony| other.primary(slot) == Some(primary);
            self.has_majority(one, agrees).then_some((one, primary))
        })?;
        let replicas = self.0.iter().filter_map(|other| other.replicas.get(primary)).max();
        Some(Verdict {
            primary: primary.clone(),
            replicas: replicas.copied().unwrap_or(0),
            is_own_witness: matches!(&one.panel[..], [(_, only)] if only == primary),
        })
    }

    /// Whether `primary` may take a slot over.
    ///
    /// A primary and its successor each vote for themselves, in panels that differ by that seat. So
    /// of three shards, one other primary for each would make two majorities. The successor needs
    /// half of the seats without its own, which leaves too few for the other.
    pub(super) fn confirms(&self, slot: u16, primary: &Address) -> bool {
        self.0.iter().any(|one| {
            let own_seat = one.panel.iter().find(|(_, member)| member == primary);
            let agrees = |other: &Testimony| other.primary(slot) == Some(primary);
            let is_own =
                |other: &Testimony| own_seat.is_some_and(|(name, _)| *name == other.witness);
            let others = self.votes(one, |other| agrees(other) && !is_own(other));
            agrees(one)
                && self.has_majority(one, agrees)
                && (one.seats == 1 || others * 2 >= one.seats)
        })
    }

    /// Whether a majority agrees on everything, so that no further witness could matter.
    pub(super) fn is_settled(&self) -> bool {
        self.0.iter().any(|one| self.has_majority(one, |other| other.primaries == one.primaries))
    }

    pub(super) fn panel(&self) -> impl Iterator<Item = &Address> {
        self.0.iter().flat_map(|testimony| &testimony.panel).map(|(_, address)| address)
    }

    pub(super) fn reserves(&self) -> impl Iterator<Item = &Address> {
        self.0.iter().flat_map(|testimony| &testimony.reserves)
    }

    fn has_majority(&self, one: &Testimony, agrees: impl Fn(&Testimony) -> bool) -> bool {
        self.votes(one, agrees) * 2 > one.seats
    }

    fn votes(&self, one: &Testimony, agrees: impl Fn(&Testimony) -> bool) -> usize {
        let sits = |witness: &&String| one.panel.iter().any(|(member, _)| member == *witness);
        let voters = self.0.iter().filter(|other| agrees(other)).map(|other| &other.witness);
        voters.filter(sits).collect::<BTreeSet<_>>().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(port: u16) -> Address {
        Address { host: "host".into(), port: Some(port), term: None }
    }

    fn says(witness: &str, primary: u16) -> Testimony {
        Testimony {
            witness: witness.to_owned(),
            panel: ["a", "b", "c"].map(|name| (name.to_owned(), node(0))).into(),
            seats: 3,
            primaries: vec![(0..=99, node(primary))],
            reserves: Vec::new(),
            replicas: BTreeMap::new(),
        }
    }

    fn primary(testimonies: &[Testimony], slot: u16) -> Option<Address> {
        Hearing(testimonies.to_vec()).verdict(slot).map(|verdict| verdict.primary)
    }

    #[test]
    fn only_a_majority_of_distinct_members_names_a_primary() {
        assert_eq!(primary(&[says("a", 1), says("a", 1), says("z", 1)], 5), None);
        assert_eq!(primary(&[says("a", 1), says("b", 2)], 5), None);
        let testimonies = [says("a", 1), says("b", 2), says("c", 2)];
        assert_eq!(primary(&testimonies, 5), Some(node(2)));
        assert_eq!(primary(&testimonies, 100), None);
    }

    #[test]
    fn a_successors_own_vote_does_not_confirm_it() {
        let for_a = |witness| {
            let mut testimony = says(witness, 1);
            testimony.panel[0].1 = node(1);
            testimony
        };
        assert!(!Hearing(vec![for_a("a"), for_a("b")]).confirms(5, &node(1)));
        assert!(Hearing(vec![for_a("b"), for_a("c")]).confirms(5, &node(1)));
    }
}
