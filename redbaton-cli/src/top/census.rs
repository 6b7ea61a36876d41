//! One reading of a namespace, boiled down to what a screen can use.

use std::cmp::Ordering;

use futures_util::{Stream, TryStreamExt};
use redbaton::Status;

/// How many locks are kept for each order.
const LEADERS: usize = 200;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    MostContended,
    LongestHeld,
}

impl Order {
    pub(super) fn compare(self, a: &Status, b: &Status) -> Ordering {
        // A token is the time of its grant, and unlike an age does not depend on when it was read.
        let since = |status: &Status| status.holders.first().map_or(u64::MAX, |it| it.token.get());
        let (by_waiters, by_age) = (b.waiter_count.cmp(&a.waiter_count), since(a).cmp(&since(b)));
        let order = match self {
            Self::MostContended => by_waiters.then(by_age),
            Self::LongestHeld => by_age.then(by_waiters),
        };
        order.then_with(|| a.name.cmp(&b.name))
    }
}

#[derive(Default)]
pub(super) struct Census {
    pub names: u64,
    pub holders: u64,
    pub waiters: u64,
    /// The first of each order.
    pub leaders: Vec<Status>,
}

impl Census {
    pub(super) async fn take(
        mut statuses: impl Stream<Item = redbaton::Result<Status>> + Unpin,
    ) -> redbaton::Result<Self> {
        let mut census = Self::default();
        while let Some(status) = statuses.try_next().await? {
            census.names += 1;
            census.holders += u64::from(status.holder_count);
            census.waiters += u64::from(status.waiter_count);
            census.leaders.push(status);
            if census.leaders.len() == 8 * LEADERS {
                census.cull();
            }
        }
        census.cull();
        Ok(census)
    }

    fn cull(&mut self) {
        self.leaders.sort_by(|a, b| Order::MostContended.compare(a, b));
        if let Some(rest) = self.leaders.get_mut(LEADERS..) {
            rest.sort_by(|a, b| Order::LongestHeld.compare(a, b));
        }
        self.leaders.truncate(2 * LEADERS);
    }
}
