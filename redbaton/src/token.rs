use std::fmt;

/// A fencing token: a number that rises with every conflicting grant of a name.
///
/// A resource that remembers the highest token it has seen, and refuses lower ones, is safe even
/// from a holder that froze and woke after its lease. Tokens are below 2<sup>53</sup>, so they fit
/// an SQL `BIGINT` and survive JSON and Lua. Those of different names are unrelated, but a
/// multi-lock has one that is valid for all of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Token(pub(crate) u64);

impl Token {
    /// Returns the token as a number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        token.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Stands in for the [`Token`] of a [foreign format](crate::foreign) that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unfenced;

impl From<Token> for Unfenced {
    fn from(_: Token) -> Self {
        Self
    }
}
