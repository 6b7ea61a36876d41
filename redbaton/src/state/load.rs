//! Whether the client can keep up with its renewals. One that cannot would lose locks that it holds,
//! so it refuses new attempts first.

use std::time::Duration;

use crate::ops::Batch;

/// About half of what a primary can do.
const MOST_RENEWALS_A_SECOND: f64 = 100_000.0;

#[derive(Default)]
pub(super) struct Load {
    /// Renewals in a million seconds, so that adding and removing tickets is exact.
    demand: u64,
    /// The most `demand` that the connection's shortest round trip allows.
    capacity: Option<u64>,
}

impl Load {
    pub(super) fn add(&mut self, lease: Duration) {
        self.demand += demand_of(lease);
    }

    pub(super) fn remove(&mut self, lease: Duration) {
        self.demand -= demand_of(lease);
    }

    pub(super) fn reconnected(&mut self) {
        self.capacity = None;
    }

    /// Renewals may take half of what can be in flight.
    pub(super) fn measure(&mut self, round_trip: Duration) {
        let in_flight = (Batch::MOST_IN_FLIGHT * Batch::LARGEST / 2) as f64;
        let capacity = (in_flight / round_trip.as_secs_f64()).min(MOST_RENEWALS_A_SECOND) * 1e6;
        self.capacity = self.capacity.max(Some(capacity as u64));
    }

    pub(super) fn is_full(&self) -> bool {
        self.demand >= self.capacity.unwrap_or((MOST_RENEWALS_A_SECOND * 1e6) as u64)
    }
}

fn demand_of(lease: Duration) -> u64 {
    3_000_000_000 / lease.as_millis() as u64
}
