//! What an [`Owner`](crate::Owner) holds.

use std::sync::{Arc, Weak};

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::error::{Error, Result, invalid};
use crate::name::Name;
use crate::ops::Terms;
use crate::section::{Hold, Section};

#[derive(Debug, Default)]
pub(crate) struct Holdings(Mutex<HashMap<Name, Weak<Section>>>);

impl Holdings {
    /// Returns the hold that already satisfies `terms`, if there is one.
    pub(crate) fn reenter(
        &self,
        terms: &Terms,
        others: &[Arc<Terms>],
    ) -> Result<Option<Arc<Section>>> {
        let find = |terms: &Terms| self.0.lock().get(&terms.name).and_then(Weak::upgrade);
        let Some(section) = find(terms).or_else(|| others.iter().find_map(|terms| find(terms)))
        else {
            return Ok(None);
        };
        if !others.is_empty() {
            return Err(invalid!(
                "this owner holds one of the names, and a multi-lock cannot re-enter"
            ));
        }
        let Hold { claim, terms: held, .. } = &section.first;
        if held.format != terms.format {
            return Err(invalid!("this owner holds the name in another format"));
        }
        if claim.lane.with(|state| state.weight(claim.id)).map_err(Error::Lost)? < terms.weight {
            return Err(invalid!(
                "this owner reads the lock, so it would wait for itself to write"
            ));
        }
        Ok(Some(section))
    }

    pub(crate) fn remember(&self, section: &Arc<Section>) {
        let mut sections = self.0.lock();
        // Forgetting only when the table is full keeps the cost constant on average.
        if sections.len() == sections.capacity() {
            sections.retain(|_, section| section.strong_count() > 0);
            let live = sections.len();
            sections.reserve(live);
        }
        sections.insert(section.first.terms.name.clone(), Arc::downgrade(section));
    }
}
