//! What every primitive is: a name, in a format, on a client.

use std::sync::Arc;

use crate::claim::Claim;
use crate::clock::Time;
use crate::config::DEFAULT_LEASE;
use crate::engine::Engine;
use crate::error::Result;
use crate::format::Format;
use crate::name::Name;
use crate::ops::{Answer, Call, FullId, Kind, Mode, Terms};
use crate::reentry::Holdings;
use crate::wire::call::{self, Summary};

#[derive(Clone, Debug)]
pub(crate) struct Handle {
    pub(crate) engine: Arc<Engine>,
    pub(crate) name: Name,
    pub(crate) format: Format,
    pub(crate) owner: Option<Arc<Holdings>>,
}

impl Handle {
    pub(crate) fn new(engine: &Arc<Engine>, name: impl AsRef<[u8]>, format: Format) -> Self {
        Self { engine: Arc::clone(engine), name: Name::new(name), format, owner: None }
    }

    pub(crate) fn terms(&self, kind: Kind, mode: Mode, weight: u32, limit: u32) -> Terms {
        let (name, format) = (self.name.clone(), self.format.clone());
        let lease = DEFAULT_LEASE.min(self.engine.max_lease(&format));
        Terms { name, format, kind, mode, limit, weight, lease, label: None }
    }

    pub(crate) async fn call(&self, call: Call) -> Result<Answer> {
        let lane = self.engine.lane(&self.name, &self.format)?;
        Claim::start(lane, |state| state.call(call, Time::NEVER))?.answer().await
    }

    pub(crate) async fn inspect(&self, kind: Kind, limit: u32) -> Result<Option<Summary>> {
        Ok(call::summary(self.call(call::inspect(&self.name, Some(kind), limit, 0)).await?)?)
    }

    /// Waits until the latest holder is no longer `seen`.
    pub(crate) async fn observe(&self, kind: Kind, seen: FullId, deadline: Time) -> Result<Answer> {
        let terms = Arc::new(self.terms(kind, Mode::Observe(seen), 0, 1));
        let lane = self.engine.lane(&self.name, &self.format)?;
        Claim::start(lane, |state| state.acquire(terms, deadline))?.answer().await
    }
}
