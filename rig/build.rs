//! Compiles the library that lets a test step a server's clock.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/clock.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("clock.so");
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", "-O2", SOURCE, "-ldl", "-o"])
        .arg(library)
        .status()
        .expect("cannot run cc");
    assert!(status.success(), "cannot compile {SOURCE}");
}
