use std::collections::BTreeSet;

use crate::ops::Id;

/// The claims that wait on one ticket. Ids rise, so their order is that of arrival.
///
/// Most tickets only ever have one, which costs no allocation.
#[derive(Default)]
pub(super) struct Riders {
    only: Option<Id>,
    many: BTreeSet<Id>,
}

impl Riders {
    pub(super) fn len(&self) -> usize {
        usize::from(self.only.is_some()) + self.many.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Id> {
        self.only.iter().chain(&self.many).copied()
    }

    pub(super) fn insert(&mut self, id: Id) {
        if self.is_empty() {
            self.only = Some(id);
        } else {
            self.many.extend(self.only.take().into_iter().chain([id]));
        }
    }

    pub(super) fn remove(&mut self, id: Id) -> bool {
        self.only.take_if(|only| *only == id).is_some() || self.many.remove(&id)
    }

    pub(super) fn pop_first(&mut self) -> Option<Id> {
        self.only.take().or_else(|| self.many.pop_first())
    }

    /// Takes away those after the first `kept`, in time that does not grow with their number.
    pub(super) fn split_off(&mut self, kept: usize) -> Option<Self> {
        let first_left = *self.many.iter().nth(kept)?;
        Some(Self { only: None, many: self.many.split_off(&first_left) })
    }
}
