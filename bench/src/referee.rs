//! The critical section, which checks exclusion across processes in a shared mapped file.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use vm_memory::{FileOffset, MmapRegion, VolatileMemory};

use crate::job::{Names, Shape};

/// Every name has this many shares. An exclusive holder takes them all.
pub(crate) const ALL: u32 = 1 << 16;
/// Keeps each name's counter on a cache line of its own.
const STRIDE: usize = 128;

pub(crate) struct Referee {
    pub(crate) names: Vec<String>,
    shares_taken: MmapRegion,
    shape: Shape,
}

impl Referee {
    pub(crate) fn open(path: &Path, shape: Shape) -> Result<Self> {
        let (names, length) = (shape.name_count(), shape.name_length);
        let file = File::options().read(true).write(true).open(path)?;
        file.set_len((names * STRIDE) as u64)?;
        Ok(Self {
            names: (0..names).map(|name| format!("{:.<length$}", format!("lock:{name}"))).collect(),
            shares_taken: MmapRegion::from_file(FileOffset::new(file, 0), names * STRIDE)?,
            shape,
        })
    }

    pub(crate) fn name(&self, index: usize) -> Cow<'_, str> {
        match self.shape.names {
            Names::New => format!("{}:{}", self.names[index], fastrand::u64(..)).into(),
            _ => self.names[index].as_str().into(),
        }
    }

    /// Occupies `shares` of each name for a moment, and returns when that moment began.
    pub(crate) async fn section(&self, names: &[usize], shares: u32) -> Result<Instant> {
        let entered = Instant::now();
        for &name in names {
            let before = self.counter(name)?.fetch_add(shares, Ordering::SeqCst);
            ensure!(before + shares <= ALL, "holders of name {name} overlap");
        }
        let hold = self.shape.hold;
        if hold.is_zero() {
            // Gives an overlap the chance to show. Tokio's `yield_now` would add a system call.
            futures_lite::future::yield_now().await;
        } else {
            // Tokio's timer rounds up to a millisecond, which the JVM's and Go's holds would not.
            tokio::task::spawn_blocking(move || thread::sleep(hold)).await?;
        }
        for &name in names {
            self.counter(name)?.fetch_sub(shares, Ordering::SeqCst);
        }
        Ok(entered)
    }

    fn counter(&self, name: usize) -> Result<&AtomicU32> {
        Ok(self.shares_taken.get_atomic_ref(name * STRIDE)?)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::try_join;
    use redbaton::blocking::Block;

    use super::*;

    #[test]
    fn only_conflicting_sections_fail() {
        let overlap = |names: &[usize], shares| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let open = || Referee::open(file.path(), Shape::new(2, 1, Names::Own)).unwrap();
            try_join(open().section(&[0], ALL / 2), open().section(names, shares)).block()
        };
        assert!(overlap(&[1], ALL).is_ok());
        assert!(overlap(&[0], ALL / 2).is_ok());
        assert!(overlap(&[1, 0], ALL).is_err());
    }
}
