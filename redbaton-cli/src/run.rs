//! `redbaton run`: a job under a lock.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use redbaton::Token;

use crate::args::{Format, Run};
use crate::exit::{self, Exit, Outcome};
use crate::job::{self, watchdog::Watchdog};
use crate::request::Request;
use crate::signals::Signals;
use crate::source::{Fenced, Mode, Native, Source, Unfenced};
use crate::stderr::say;

const NAME_VARIABLE: &str = "REDBATON_NAME";
const TOKEN_VARIABLE: &str = "REDBATON_TOKEN";

pub(crate) async fn run(url: Option<&str>, args: Run) -> Outcome {
    let mode = Mode::of(&args)?;
    match args.format {
        Format::Native => run_under(Native::connect(url, mode), &args).await,
        Format::RedissonFenced => run_under(Fenced::connect(url), &args).await,
        _ => run_under(Unfenced::connect(url, &args, mode), &args).await,
    }
}

async fn run_under<S: Source>(connect: impl Future<Output = Outcome<S>>, args: &Run) -> Outcome {
    // Only the program's name: its arguments may hold secrets.
    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let request = Request {
        names: &args.names,
        waiting: &args.waiting,
        is_periodic: args.once_per.is_some(),
        lease: args.lease,
        label: args.label.as_deref().unwrap_or(&program),
    };
    let mut signals = Signals::catch_ending()?;
    // Started now, so that it loads while we connect.
    let mut watchdog = Watchdog::spawn().map_err(|error| {
        Exit::failed(exit::SYSTEM, format_args!("cannot start the watchdog: {error}"))
    })?;
    let source = signals.interrupt(connect).await?;
    let guard = request.acquire(&source, &mut signals).await?;

    let command = command(&args.command, &args.names, |name| S::token(&guard, name));
    let outcome = job::supervise(command, &guard, args.max_hold, &mut watchdog, &mut signals).await;

    // The job ran guarded to its end, so a failure here does not change the status.
    let was_held = guard.is_held();
    if let (true, Err(error)) = (was_held, guard.unlock().await) {
        say(error);
    }
    outcome
}

fn command(
    words: &[OsString],
    names: &[OsString],
    token: impl Fn(&[u8]) -> Option<Token>,
) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // An enclosing `run` may have had more names than this one, or tokens where this has none.
    for (variable, _) in env::vars_os() {
        if variable.to_str().is_some_and(is_ours) {
            command.env_remove(variable);
        }
    }
    for (number, name) in (1..).zip(names) {
        let token = token(name.as_bytes()).map(|token| (TOKEN_VARIABLE, token.to_string().into()));
        for (variable, value) in token.into_iter().chain([(NAME_VARIABLE, name.clone())]) {
            command.env(format!("{variable}_{number}"), &value);
            if number == 1 {
                command.env(variable, value);
            }
        }
    }
    command
}

fn is_ours(variable: &str) -> bool {
    let numbered = variable.rsplit_once('_').filter(|(_, number)| number.parse::<usize>().is_ok());
    [NAME_VARIABLE, TOKEN_VARIABLE].contains(&numbered.map_or(variable, |(stem, _)| stem))
}
