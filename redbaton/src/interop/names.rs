//! Redisson's channels, and where a cluster puts a key.

use std::sync::LazyLock;

use crate::format::Format;
use crate::ops::{Id, Terms};
use crate::wire::bucket::{SLOTS, slot_of_tag};

pub(super) fn owner(client: u64, id: Id) -> String {
    format!("{client:016x}:{id}")
}

/// Where the news comes that a ticket should try again.
pub(super) fn channel(terms: &Terms, client: u64, id: Id) -> Option<Vec<u8>> {
    let name = terms.name.as_bytes();
    let prefixed = |prefix: &str| [prefix.as_bytes(), &tagged(name)].concat();
    Some(match terms.format {
        Format::RLock | Format::FencedLock => prefixed("redisson_lock__channel:"),
        Format::FairLock => {
            [&prefixed("redisson_lock__channel:")[..], b":", owner(client, id).as_bytes()].concat()
        }
        Format::RwLock => prefixed("redisson_rwlock:"),
        Format::Semaphore | Format::ExpirableSemaphore => prefixed("redisson_sc:"),
        Format::Latch => [b"redisson_countdownlatch__channel__{", name, b"}"].concat(),
        Format::Native | Format::Plain(_) => return None,
    })
}

pub(super) fn slot(key: &[u8]) -> u16 {
    let after_brace = key.splitn(2, |&byte| byte == b'{').nth(1).unwrap_or_default();
    match after_brace.iter().position(|&byte| byte == b'}') {
        Some(end @ 1..) => slot_of_tag(&after_brace[..end]),
        _ => slot_of_tag(key),
    }
}

/// Whether Redisson's further keys for `name` land in the same slot as it.
pub(crate) fn stays_in_one_slot(name: &[u8]) -> bool {
    slot(&[b"prefix:", &tagged(name)[..]].concat()) == slot(name)
}

/// A hash tag that puts a key in `slot`.
pub(super) fn tag_for(slot: u16) -> u32 {
    static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let mut tags = vec![0; SLOTS.into()];
        // The numbers below this cover every slot.
        for tag in 0..110_000_u32 {
            tags[usize::from(slot_of_tag(tag.to_string().as_bytes()))] = tag;
        }
        tags
    });
    TAGS[usize::from(slot)]
}

fn tagged(name: &[u8]) -> Vec<u8> {
    if name.contains(&b'{') { name.to_vec() } else { [b"{", name, b"}"].concat() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_tag() {
        assert!((0..SLOTS).all(|n| slot(format!("key:{{{}}}", tag_for(n)).as_bytes()) == n));
    }

    #[test]
    fn stray_braces_scatter_a_name() {
        assert!(
            ["job", "{t}job", "a{t}b{u}"].iter().all(|name| stays_in_one_slot(name.as_bytes()))
        );
        assert!(!["a{b", "a{}b", "a}b"].iter().any(|name| stays_in_one_slot(name.as_bytes())));
    }
}
