//! What an [`Owner`](crate::Owner) holds.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::error::{Error, Result, invalid};
use crate::name::Name;
use crate::ops::Terms;
use crate::section::{Hold, Section};

#[derive(Debug, Default)]
pub(crate) struct Holdings(Mutex<HashMap<Name, Weak<Hold>>>);

impl Holdings {
    /// Returns the hold that already satisfies `terms`, if there is one.
    pub(crate) fn reenter(&self, terms: &Terms) -> Result<Option<Arc<Hold>>> {
        let Some(hold) = self.0.lock().get(&terms.name).and_then(Weak::upgrade) else {
            return Ok(None);
        };
        let Hold { claim, terms: held, .. } = &*hold;
        if (&held.format, held.kind) != (&terms.format, terms.kind) {
            return Err(invalid!("this owner holds the name in another format"));
        }
        if claim.lane.with(|state| state.weight(claim.id)).map_err(Error::Lost)? < terms.weight {
            return Err(invalid!(
                "this owner reads the lock, so it would wait for itself to write"
            ));
        }
        Ok(Some(hold))
    }

    pub(crate) fn all(&self) -> Vec<Arc<Hold>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub(crate) fn remember(&self, section: &Section) {
        let mut holds = self.0.lock();
        for hold in section.holds() {
            // Forgetting only when the table is full keeps the cost constant on average.
            if holds.len() == holds.capacity() {
                holds.retain(|_, hold| hold.strong_count() > 0);
                let live = holds.len();
                holds.reserve(live);
            }
            holds.insert(hold.terms.name.clone(), Arc::downgrade(hold));
        }
    }
}
