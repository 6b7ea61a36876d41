use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::clock::millis_within;
use crate::config::MIN_LEASE;
use crate::error::{Error, Result, invalid};
use crate::name::Name;
use crate::ops::FullId;
use crate::token::Token;

const PREFIX: &str = "rb1.";
const LONGEST_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// Names a [detached](crate::Guard::detach) hold.
///
/// Its text form, from `Display` and `FromStr`, is one word that is safe in shells and URLs. With
/// the `serde` feature it is serialised as that text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use = "without its id, a detached hold stays until its lifetime ends"]
pub struct HoldId {
    pub(crate) name: Name,
    pub(crate) ticket: FullId,
    pub(crate) token: Token,
}

impl HoldId {
    /// Returns the name that is held.
    pub fn name(&self) -> &[u8] {
        self.name.as_bytes()
    }

    /// Returns the hold's fencing token.
    pub fn token(&self) -> Token {
        self.token
    }

    fn decode(text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?;
        let (body, checksum) = bytes.split_last_chunk()?;
        let (ticket, rest) = body.split_first_chunk()?;
        let (token, name) = rest.split_first_chunk()?;
        let id = Self {
            name: Name::new(name),
            ticket: *ticket,
            token: Token(u64::from_be_bytes(*token)),
        };
        (crc32fast::hash(body).to_be_bytes() == *checksum).then_some(id)
    }
}

impl fmt::Display for HoldId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = [&self.ticket[..], &self.token.0.to_be_bytes(), self.name()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
        write!(f, "{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for HoldId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::decode(text.trim()).ok_or_else(|| invalid!("the hold id is incomplete or mangled"))
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for HoldId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for HoldId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub(crate) fn lifetime_ms(lifetime: Duration) -> Result<u32> {
    millis_within("a lifetime", lifetime, MIN_LEASE, LONGEST_LIFETIME).map(|millis| millis as u32)
}
