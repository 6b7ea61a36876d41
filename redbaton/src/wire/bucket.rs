//! Where names live. All of this is frozen: a change would give a name a second lock.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Buf;

use crate::config::Config;
use crate::name::Name;

const CLUSTER_BUCKETS: usize = 64;
pub(crate) const SLOTS: u16 = 16384;
const FORMAT_VERSION: u32 = 1;

pub(crate) fn count(is_cluster: bool) -> usize {
    if is_cluster { CLUSTER_BUCKETS } else { 1 }
}

pub(crate) fn of_name(name: &Name, buckets: usize) -> usize {
    match buckets {
        1 => 0,
        _ => name.crc32() as usize % buckets,
    }
}

/// Returns a bucket's key and cluster slot.
pub(crate) fn locate(namespace: &str, bucket: usize) -> (String, u16) {
    let tag = if bucket == 0 { 0 } else { TAGS[bucket] };
    (format!("{namespace}:{{{tag}}}"), slot_of_tag(tag.to_string().as_bytes()))
}

/// What a namespace's clients must agree on. It is longer than 64 bytes, which keeps Redis from
/// storing the bucket as a flat list.
pub(crate) fn layout(config: &Config, buckets: usize) -> String {
    format!(
        "redbaton namespace, format={FORMAT_VERSION} buckets={buckets} max_lease={}ms \
         failover_overlap={}ms",
        config.max_lease.as_millis(),
        config.failover_overlap.as_millis(),
    )
}

/// Reads from a bucket's `clock` field when its grace ends, as time since the Unix epoch.
pub(crate) fn grace_until(clock: &[u8]) -> Option<Duration> {
    clock.get(14..)?.try_get_uint(6).ok().map(Duration::from_millis)
}

pub(crate) fn slot_of_tag(tag: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(tag) % SLOTS
}

/// The first number to fall in each 64th of the slots, so that primaries get equal shares.
static TAGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut taken = [false; CLUSTER_BUCKETS];
    let is_first_in_its_band = |tag: &u32| {
        let slot = slot_of_tag(tag.to_string().as_bytes());
        !std::mem::replace(
            &mut taken[usize::from(slot) * CLUSTER_BUCKETS / usize::from(SLOTS)],
            true,
        )
    };
    (0..).filter(is_first_in_its_band).take(CLUSTER_BUCKETS).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placement_is_frozen() {
        assert_eq!(locate("redbaton", 0), ("redbaton:{0}".to_owned(), 13907));
        assert_eq!(locate("redbaton", 1), ("redbaton:{1}".to_owned(), 9842));
        assert_eq!(of_name(&Name::new("123456789"), CLUSTER_BUCKETS), 0xCBF4_3926 % 64);
    }
}
