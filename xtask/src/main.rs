//! `cargo xtask`: runs the tests and the benchmark, with the server that they need.

mod peers;
mod server;
mod shell;
mod system;

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

use crate::shell::{cargo, run};

const USAGE: &str = "usage:
  cargo xtask test                   run every test and example
  cargo xtask test --server PATH...  run the conformance and CLI tests on each server
  cargo xtask peers                  install the Java and Python clients that interop/ tests
  cargo xtask bench [ARGS]           run the benchmark (see bench --help)
  cargo xtask torture [ARGS]         inject faults and check the history (see torture --help)";

fn main() -> ExitCode {
    let Err(error) = dispatch() else {
        return ExitCode::SUCCESS;
    };
    eprintln!("xtask: {error:#}");
    ExitCode::FAILURE
}

fn dispatch() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["test"] => test_everything(),
        ["test", ref options @ ..] => test_servers(&parse_servers(options)?),
        ["peers"] => peers::install(),
        ["bench", ref options @ ..] => bench(options),
        ["torture", ref options @ ..] => torture(options),
        _ => bail!(USAGE),
    }
}

fn parse_servers(options: &[&str]) -> Result<Vec<PathBuf>> {
    let parse = |option: &[&str]| match option {
        ["--server", path] => which::which(path).with_context(|| format!("no server at {path:?}")),
        _ => bail!(USAGE),
    };
    options.chunks(2).map(parse).collect()
}

fn test_everything() -> Result<()> {
    install_faketime()?;
    if which::which("luacheck").is_err() {
        system::install("lua-check", "luacheck")?;
    }
    peers::install()?;
    run(&mut cargo_test(server::find_or_install()?))?;
    run(cargo_test("memory").args(["--test", "suite"]))
}

fn test_servers(servers: &[PathBuf]) -> Result<()> {
    install_faketime()?;
    let targets = ["--test=suite", "--test=topology", "--test=cli"];
    servers.iter().try_for_each(|server| run(cargo_test(server).args(targets)))
}

/// Always selects the whole workspace, since fewer packages mean other features and a rebuild.
fn cargo_test(server: impl AsRef<OsStr>) -> Command {
    eprintln!("xtask: testing on {}", server.as_ref().display());
    let mut command = cargo(&["test", "--workspace", "--all-features"]);
    command.env("REDBATON_TEST_SERVER", server);
    if env::var_os("RUST_TEST_THREADS").is_none() {
        // Most tests spend their time waiting for leases, however few cores there are.
        command.env("RUST_TEST_THREADS", "4");
    }
    command
}

fn torture(options: &[&str]) -> Result<()> {
    server::find_or_install()?;
    run(cargo(&["run", "--release", "-p", "torture", "--"]).args(options))
}

/// The topology tests use it to give clients wrong clocks.
fn install_faketime() -> Result<()> {
    if cfg!(target_os = "linux") && which::which("faketime").is_err() {
        system::install("faketime", "libfaketime")?;
    }
    Ok(())
}

fn bench(options: &[&str]) -> Result<()> {
    let has = |name| options.iter().any(|option| option.starts_with(name));
    if !has("--chart") && !has("--help") {
        if !has("--server") {
            server::find_or_install()?;
        }
        if !has("--rust-only") {
            peers::build_workers()?;
        }
        run(&mut cargo(&["build", "--release", "-p", "redbaton-cli"]))?;
    }
    run(cargo(&["run", "--release", "-p", "bench", "--"]).args(options))
}
