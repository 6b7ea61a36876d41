//! Who is primary, according to Sentinels or to a cluster's own nodes, and when that is settled.
//!
//! A deposed primary may go on answering, so it is never asked on its own authority.

use std::collections::BTreeSet;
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
    /// The primary of `slot`, if a majority names one.
    pub(super) fn primary(&self, slot: u16) -> Option<&Address> {
        let upheld = |one: &&Testimony| {
            self.has_majority(one, |other| other.primary(slot) == one.primary(slot))
        };
        self.0.iter().filter(upheld).find_map(|testimony| testimony.primary(slot))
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
        let sits = |witness: &&String| one.panel.iter().any(|(member, _)| member == *witness);
        let voters = self.0.iter().filter(|other| agrees(other)).map(|other| &other.witness);
        voters.filter(sits).collect::<BTreeSet<_>>().len() * 2 > one.seats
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
        }
    }

    #[test]
    fn only_a_majority_of_distinct_members_names_a_primary() {
        assert_eq!(Hearing(vec![says("a", 1), says("a", 1), says("z", 1)]).primary(5), None);
        assert_eq!(Hearing(vec![says("a", 1), says("b", 2)]).primary(5), None);
        let hearing = Hearing(vec![says("a", 1), says("b", 2), says("c", 2)]);
        assert_eq!(hearing.primary(5), Some(&node(2)));
        assert_eq!(hearing.primary(100), None);
    }
}
