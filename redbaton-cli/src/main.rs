//! The `redbaton` command: jobs, permits and latches on Redis and Valkey.

mod args;
mod demo;
mod detached;
mod exit;
mod job;
mod latch;
mod parameters;
mod request;
mod run;
mod server;
mod signals;
mod stderr;

use std::process::ExitCode;

use args::{Args, Command};
use exit::Outcome;

fn main() -> ExitCode {
    if job::watchdog::is_this_process() {
        return job::watchdog::main();
    }
    let args = Args::from_command_line();
    stderr::show_library_warnings();
    exit::conclude(execute(args))
}

fn execute(Args { url, command }: Args) -> Outcome {
    let url = url.as_deref();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(url, args).await,
            Command::Init => server::init(url).await,
            Command::Acquire(args) => detached::acquire(url, args).await,
            Command::Extend { id, lifetime } => detached::extend(url, &id, lifetime).await,
            Command::Release { id } => detached::release(url, &id).await,
            Command::Latch(command) => latch::execute(url, command).await,
            Command::Demo => demo::run(url).await,
        }
    })
}
