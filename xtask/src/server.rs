//! Finding or installing a server.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::run;

const MISSING: &str = "no server: put redis-server or valkey-server on PATH";

pub(crate) fn find_or_install() -> Result<PathBuf> {
    find().or_else(|_| {
        install().context(MISSING)?;
        find().context(MISSING)
    })
}

fn find() -> which::Result<PathBuf> {
    which::which("redis-server").or_else(|_| which::which("valkey-server"))
}

fn install() -> Result<()> {
    if cfg!(target_os = "macos") {
        eprintln!("xtask: no server on PATH; installing redis with brew");
        return run(Command::new("brew").args(["install", "redis"]));
    }
    eprintln!("xtask: no server on PATH; installing redis-server with apt-get");
    run(apt_get().arg("update"))?;
    run(apt_get().args(["install", "--yes", "redis-server"]))
}

fn apt_get() -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
