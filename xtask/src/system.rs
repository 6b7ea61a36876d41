//! The system's package manager.

use std::process::Command;

use anyhow::Result;

use crate::shell::run;

/// Installs a missing package, given its names in Debian and in Homebrew.
pub(crate) fn install(debian: &str, homebrew: &str) -> Result<()> {
    if cfg!(target_os = "macos") {
        eprintln!("xtask: {homebrew} is missing; installing it with brew");
        return run(Command::new("brew").args(["install", homebrew]));
    }
    eprintln!("xtask: {debian} is missing; installing it with apt-get");
    run(apt_get().arg("update"))?;
    run(apt_get().args(["install", "--yes", debian]))
}

fn apt_get() -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
