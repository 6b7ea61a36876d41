use futures_util::{Stream, StreamExt, stream};

use crate::acquire::Acquire;
use crate::clock::Time;
use crate::error::{Error, Result};
use crate::handle::Handle;
use crate::name::check_length;
use crate::ops::{FullId, Kind, Mode};
use crate::token::Token;

/// A leadership that candidates hold one at a time, in order of arrival.
///
/// ```
/// # #[tokio::main] async fn main() -> redbaton::Result<()> {
/// # let client = redbaton::Client::connect("memory://").await?;
/// let scheduler = client.election("scheduler");
/// let leadership = scheduler.campaign("host-a").await?;
/// assert_eq!(scheduler.leader().await?.unwrap().value, "host-a");
/// leadership.resign().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Election {
    pub(crate) handle: Handle,
}

/// The leader of an [`Election`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leader {
    /// What it campaigned with.
    pub value: String,
    /// The token of its guard. It rises with each leader.
    pub term: Token,
}

impl Election {
    /// Waits to become the leader. `value`, such as an address, is the attempt's label.
    pub fn campaign(&self, value: impl AsRef<str>) -> Acquire {
        Acquire::new(&self.handle, Kind::Election, Mode::Alone, 1, 1)
            .provided(check_length("value", value.as_ref().as_bytes()))
            .label(value)
    }

    /// Returns the leader as the server saw it a moment ago. Only a guard proves leadership.
    ///
    /// # Cancel safety
    ///
    /// Cancelling has no effect.
    pub async fn leader(&self) -> Result<Option<Leader>> {
        Ok(self.look().await?.0)
    }

    /// Yields the current leader, or `None`, and then each change, without polling.
    ///
    /// A leader that comes and goes between two items is skipped. The stream sits out outages, and
    /// ends after any other error.
    ///
    /// # Cancel safety
    ///
    /// No change is lost if a wait for the next item is cancelled.
    pub fn observe(&self) -> impl Stream<Item = Result<Option<Leader>>> + Send + Unpin + use<> {
        let next = |(election, seen): (Self, Option<FullId>)| async move {
            let (leader, latest) = election.next_change(seen).await?;
            Ok(Some((leader, (election, Some(latest)))))
        };
        stream::try_unfold((self.clone(), None), next).boxed()
    }

    async fn next_change(&self, seen: Option<FullId>) -> Result<(Option<Leader>, FullId)> {
        loop {
            if let Some(seen) = seen {
                self.handle.observe(Kind::Election, seen, Time::NEVER).await?;
            }
            match self.look().await {
                Ok((_, latest)) if Some(latest) == seen => {}
                Err(Error::Unreachable(_)) => {}
                changed => return changed,
            }
        }
    }

    async fn look(&self) -> Result<(Option<Leader>, FullId)> {
        let Some(mut summary) = self.handle.inspect(Kind::Election, 1).await? else {
            return Ok(Default::default());
        };
        let holder = summary.tickets.pop();
        Ok((
            holder.map(|holder| Leader { value: holder.label, term: holder.token }),
            summary.latest,
        ))
    }
}
