//! The `redbaton` command: jobs, permits and latches on Redis and Valkey.

mod args;
mod breaking;
mod demo;
mod detached;
mod doctor;
mod exit;
mod help;
mod job;
mod latch;
mod look;
mod manual;
mod parameters;
mod request;
mod run;
mod server;
mod signals;
mod source;
mod stderr;
mod stdout;
mod text;
mod top;

use std::process::ExitCode;

use args::{Args, Command};
use exit::Outcome;

fn main() -> ExitCode {
    if job::watchdog::is_this_process() {
        return job::watchdog::main();
    }
    let args = Args::from_command_line();
    // They would land in the middle of the screen.
    if !matches!(args.command, Command::Top { .. }) {
        stderr::show_library_warnings();
    }
    exit::conclude(execute(args))
}

fn execute(Args { url, command }: Args) -> Outcome {
    let url = url.as_deref();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(url, args).await,
            Command::Ls { pattern, output } => look::ls(url, &pattern, output).await,
            Command::Status { name, format, output } => {
                look::status(url, &name, format, output).await
            }
            Command::Top { pattern, interval } => top::run(url, &pattern, interval).await,
            Command::Break { name, token } => breaking::run(url, &name, token).await,
            Command::Doctor(output) => doctor::run(url, output).await,
            Command::Init { force } => server::init(url, force).await,
            Command::Acquire(args) => detached::acquire(url, args).await,
            Command::Extend { id, lifetime } => detached::extend(url, &id, lifetime).await,
            Command::Release { id } => detached::release(url, &id).await,
            Command::Latch { format, command } => latch::execute(url, format, command).await,
            Command::Demo => demo::run(url).await,
            Command::Completions { shell } => manual::completions(shell),
            Command::Man { dir } => manual::man(dir.as_deref()),
        }
    })
}
