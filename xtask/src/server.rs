//! Finding or installing a server.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::system::install;

const MISSING: &str = "no server: put redis-server or valkey-server on PATH";

pub(crate) fn find_or_install() -> Result<PathBuf> {
    find().or_else(|_| {
        install("redis-server", "redis").context(MISSING)?;
        find().context(MISSING)
    })
}

fn find() -> which::Result<PathBuf> {
    which::which("redis-server").or_else(|_| which::which("valkey-server"))
}
