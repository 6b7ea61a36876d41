//! A wall clock that can be stepped under a running server, by way of `clock.c`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/clock.so"));

/// Gives `dir` a right clock, and returns the library that a server there must preload.
pub(crate) fn install(dir: &Path) -> PathBuf {
    let library = dir.join("clock.so");
    fs::write(&library, LIBRARY).expect("cannot write the clock's library");
    fs::write(dir.join("clock"), 0_i64.to_ne_bytes()).expect("cannot write the clock");
    library
}

pub(crate) fn step(dir: &Path, nanos: i64) {
    // The server has the file mapped, so it is changed in place.
    let file = File::options().read(true).write(true).open(dir.join("clock"));
    let (file, mut offset) = (file.expect("cannot open the clock"), [0; 8]);
    file.read_exact_at(&mut offset, 0).expect("cannot read the clock");
    let offset = i64::from_ne_bytes(offset) + nanos;
    file.write_all_at(&offset.to_ne_bytes(), 0).expect("cannot write the clock");
}
