use hashbrown::HashSet;

use crate::format::Format;
use crate::ops::{Batch, Id, Terms, native_id};

/// Hands out ids, none of them twice.
#[derive(Default)]
pub(super) struct Ids {
    last: u64,
    /// The serial number that native tickets now share, and the checksums that it has been used with.
    shared: u64,
    checksums: HashSet<u16>,
}

impl Ids {
    pub(super) fn next(&mut self) -> Id {
        self.last += 1;
        self.last
    }

    pub(super) fn last(&self) -> Id {
        self.last
    }

    pub(super) fn for_ticket(&mut self, terms: &Terms) -> Id {
        if terms.format != Format::Native {
            return self.next();
        }
        let checksum = terms.name.checksum();
        if self.checksums.len() == Batch::LARGEST || !self.checksums.insert(checksum) {
            self.shared = self.next();
            self.checksums.clear();
            self.checksums.insert(checksum);
        }
        native_id(self.shared, checksum)
    }
}
