use std::fmt;
use std::sync::Arc;

use crate::error::{Result, invalid};
use crate::text::quoted;

/// The most bytes in a name, a label, an election's value or a latch's participant.
pub const MAX_NAME_LEN: usize = 1024;

/// The name of a lock. It is checked on use, so that making a handle cannot fail.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(Arc<[u8]>);

impl Name {
    pub(crate) fn new(name: impl AsRef<[u8]>) -> Self {
        Self(name.as_ref().into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Part of the stored format. Its low bits choose a bucket.
    pub(crate) fn crc32(&self) -> u32 {
        crc32fast::hash(&self.0)
    }

    pub(crate) fn checksum(&self) -> u16 {
        (self.crc32() >> 16) as u16
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_name("name", &self.0)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(&self.0))
    }
}

pub(crate) fn check_name(what: &str, text: &[u8]) -> Result<()> {
    if text.is_empty() {
        return Err(invalid!("the {what} is empty"));
    }
    check_length(what, text)
}

pub(crate) fn check_length(what: &str, text: &[u8]) -> Result<()> {
    match text.len() {
        ..=MAX_NAME_LEN => Ok(()),
        length => Err(invalid!("the {what} is {length} bytes long; the limit is {MAX_NAME_LEN}")),
    }
}
