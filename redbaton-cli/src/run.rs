//! `redbaton run`: a job under a lock.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use redbaton::{Guard, parse_duration};

use crate::args::Run;
use crate::exit::{self, Exit, Outcome};
use crate::job::{self, Terms, watchdog::Watchdog};
use crate::parameters;
use crate::request::{Mode, Request};
use crate::signals::Signals;
use crate::stderr::say;

const DEFAULT_LEASE: Duration = Duration::from_secs(10);
const NAME_VARIABLE: &str = "REDBATON_NAME";
const TOKEN_VARIABLE: &str = "REDBATON_TOKEN";

pub(crate) async fn run(url: Option<&str>, args: Run) -> Outcome {
    // Only the program's name: its arguments may hold secrets.
    let program = Path::new(&args.command[0]).file_name().unwrap_or_default().to_string_lossy();
    let lease = args.lease.unwrap_or_else(|| default_lease(url));
    let request = Request {
        names: &args.names,
        mode: mode(&args)?,
        waiting: &args.waiting,
        lease: Some(lease),
        label: args.label.as_deref().unwrap_or(&program),
    };
    let mut signals = Signals::catch_ending()?;
    // Started now, so that it loads while we connect.
    let mut watchdog = Watchdog::spawn().map_err(|error| {
        Exit::failed(exit::SYSTEM, format_args!("cannot start the watchdog: {error}"))
    })?;
    let (_client, guard) = request.acquire(url, &mut signals).await?;

    let command = command(&args.command, &args.names, &guard);
    let terms = Terms { lease, max_hold: args.max_hold };
    let outcome = job::supervise(command, &guard, terms, &mut watchdog, &mut signals).await;

    // The job ran guarded to its end, so a failure here does not change the status.
    let was_held = guard.is_held();
    if let (true, Err(error)) = (was_held, guard.unlock().await) {
        say(error);
    }
    outcome
}

/// Chosen here, as the job's deadlines depend on it. A bad `max_lease` is for `connect` to report.
fn default_lease(url: Option<&str>) -> Duration {
    let max_lease = url.and_then(|url| parse_duration(&parameters::get(url, "max_lease")?).ok());
    max_lease.map_or(DEFAULT_LEASE, |max_lease| max_lease.min(DEFAULT_LEASE))
}

fn mode(args: &Run) -> Outcome<Mode> {
    let mode = match args.once_per {
        Some(period) => Mode::OncePer(period),
        None if args.shared => Mode::Shared,
        None => Mode::from(&args.semaphore),
    };
    if args.names.len() > 1 && !matches!(mode, Mode::Exclusive) {
        let message = "several names cannot be used with --shared, --limit or --once-per";
        return Err(Exit::failed(exit::USAGE, message));
    }
    Ok(mode)
}

fn command(words: &[OsString], names: &[OsString], guard: &Guard) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    // An enclosing `run` may have had more names than this one.
    for (variable, _) in env::vars_os() {
        if variable.to_str().is_some_and(is_numbered) {
            command.env_remove(variable);
        }
    }
    for (number, name) in (1..).zip(names) {
        let (_, token) = guard
            .tokens()
            .find(|(held, _)| *held == name.as_bytes())
            .expect("a guard has a token for each of its names");
        for (variable, value) in
            [(NAME_VARIABLE, name), (TOKEN_VARIABLE, &token.to_string().into())]
        {
            command.env(format!("{variable}_{number}"), value);
            if number == 1 {
                command.env(variable, value);
            }
        }
    }
    command
}

fn is_numbered(variable: &str) -> bool {
    variable.rsplit_once('_').is_some_and(|(stem, number)| {
        [NAME_VARIABLE, TOKEN_VARIABLE].contains(&stem) && number.parse::<usize>().is_ok()
    })
}
