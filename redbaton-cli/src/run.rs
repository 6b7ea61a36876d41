//! `redbaton run`: a job under a lock.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use redbaton::{Guard, Token};

use crate::args::{Format, Run};
use crate::exit::{self, Exit, Outcome};
use crate::job::{self, Plan, watchdog::Watchdog};
use crate::request::Request;
use crate::signals::Signals;
use crate::source::{Fenced, Mode, Native, Source, Unfenced};
use crate::stderr::say;

const NAME_VARIABLE: &str = "REDBATON_NAME";
const TOKEN_VARIABLE: &str = "REDBATON_TOKEN";
const MAY_HAVE_RUN_VARIABLE: &str = "REDBATON_MAY_HAVE_RUN";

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

    let plan = Plan {
        command: args.command.clone(),
        variables: variables::<S>(&args.names, &guard),
        on_loss: args.on_loss.clone(),
        group_only: args.group_only,
    };
    let outcome = job::supervise(plan, &guard, args.max_hold, &mut watchdog, &mut signals).await;

    // The job ran guarded to its end, so a failure here does not change the status.
    let was_held = guard.is_held();
    if let (true, Err(error)) = (was_held, guard.unlock().await) {
        say(error);
    }
    outcome
}

/// The changes to the job's environment, in order. `None` removes a variable.
fn variables<S: Source>(
    names: &[OsString],
    guard: &Guard<S::Token>,
) -> Vec<(OsString, Option<OsString>)> {
    // An enclosing `run` may have had more names than this one, or tokens where this has none.
    let inherited = env::vars_os().filter(|(variable, _)| variable.to_str().is_some_and(is_ours));
    let mut variables: Vec<_> = inherited.map(|(variable, _)| (variable, None)).collect();
    let mut set = |suffix: &str, name: &OsString, token: Option<Token>| {
        let token = token.map(|token| token.to_string().into());
        variables.push((format!("{NAME_VARIABLE}{suffix}").into(), Some(name.clone())));
        variables.push((format!("{TOKEN_VARIABLE}{suffix}").into(), token));
    };
    set("", &names[0], S::token(guard));
    for (number, name) in (1..).zip(names) {
        set(&format!("_{number}"), name, S::token_of(guard, name.as_bytes()));
    }
    variables.push((MAY_HAVE_RUN_VARIABLE.into(), S::may_have_run(guard).then(|| "1".into())));
    variables
}

fn is_ours(variable: &str) -> bool {
    let numbered = variable.rsplit_once('_').filter(|(_, number)| number.parse::<usize>().is_ok());
    [NAME_VARIABLE, TOKEN_VARIABLE].contains(&numbered.map_or(variable, |(stem, _)| stem))
}
