use std::fmt;
use std::time::Duration;

use crate::text::rounded;
use crate::token::Token;

/// Who holds a lock. Its `Display` form is safe to print on a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The name of the holder's host.
    pub host: String,
    /// The holder's process id.
    pub pid: u32,
    /// The holder's [`label`](crate::Acquire::label), or nothing.
    pub label: String,
    /// The permits that it holds, 1 for a reader or a leader, or `None` for a whole lock.
    pub permits: Option<u32>,
    /// The token of the grant. Tasks that share a [turn](crate#turns) have the next few.
    pub token: Token,
    /// The time since the grant.
    pub age: Duration,
    /// When the hold ends unless it is renewed.
    pub lease_left: Duration,
    /// The hold is [detached](crate::Guard::detach), so the process may be long gone.
    pub detached: bool,
    /// The hold has been [broken](crate::Client::break_lock), and is running out.
    pub broken: bool,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.label.is_empty() {
            write!(f, "{:?}, ", self.label)?;
        }
        let (host, age) = (self.host.escape_debug(), rounded(self.age));
        write!(f, "pid {} on {host} for {age}, token {}", self.pid, self.token)
    }
}
