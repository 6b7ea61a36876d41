//! The grammar of the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, process};

use clap::{Parser, Subcommand, ValueEnum, value_parser};
use clap_complete::Shell;
use redbaton::{HoldId, parse_duration};

use crate::{exit, help, stderr};

/// Distributed locks, semaphores and latches on Redis and Valkey
#[derive(Parser)]
#[command(name = "redbaton", version, after_help = help::MAIN)]
pub(crate) struct Args {
    /// The server [default: redis://127.0.0.1:6379]
    #[arg(long, global = true, env = "REDBATON_URL", hide_env_values = true, display_order = 99)]
    pub url: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a command while holding a lock
    #[command(after_help = help::RUN)]
    Run(Run),
    /// List the names in use, each with its oldest holder
    #[command(visible_alias = "list", after_help = help::LS)]
    Ls {
        /// In it, * stands for any text and ? for any one byte
        #[arg(default_value = "*")]
        pattern: OsString,
        #[command(flatten)]
        output: Output,
    },
    /// Show a lock's holders and its queue
    #[command(after_help = help::STATUS)]
    Status {
        /// The lock, semaphore, election or latch
        name: OsString,
        /// How it is stored. Any but native looks at the key NAME, and says which format that has
        #[arg(long, value_enum, default_value_t, ignore_case = true)]
        format: Format,
        #[command(flatten)]
        output: Output,
    },
    /// Watch the most contended and longest-held locks
    #[command(after_help = help::TOP)]
    Top {
        /// In it, * stands for any text and ? for any one byte
        #[arg(default_value = "*")]
        pattern: OsString,
        /// The least time between readings
        #[arg(short = 'd', long, value_name = "DUR", default_value = "1s")]
        #[arg(value_parser = parse_positive_duration)]
        interval: Duration,
    },
    /// Tell a holder to stop, so that the lock passes on
    #[command(after_help = help::BREAK)]
    Break {
        /// The lock, semaphore or election
        name: OsString,
        /// The holder's token, from `ls` or `status` [default: show the holder and ask]
        #[arg(long, value_parser = |text: &str| text.trim().parse::<u64>())]
        token: Option<u64>,
    },
    /// Check a deployment against what the promises need, changing nothing
    #[command(after_help = help::DOCTOR)]
    Doctor(Output),
    /// Make a namespace ready: at once if it is clearly new, and otherwise after a grace
    Init {
        /// Skip the checks for earlier use. On a namespace in use, this can admit a second holder
        #[arg(long)]
        force: bool,
    },
    /// Take a lock or permits for a fixed time, and print the hold's id
    #[command(after_help = help::ACQUIRE)]
    Acquire(Acquire),
    /// Make a hold from `acquire` last longer
    #[command(after_help = help::ACQUIRE)]
    Extend {
        /// What `acquire` printed
        id: HoldId,
        /// The least time that the hold lasts, from now
        #[arg(long, value_name = "DUR", value_parser = parse_duration)]
        lifetime: Duration,
    },
    /// Give back a hold from `acquire`
    #[command(after_help = help::ACQUIRE)]
    Release {
        /// What `acquire` printed
        id: HoldId,
    },
    /// Wait for a number of participants to arrive
    #[command(after_help = help::LATCH)]
    Latch {
        /// How the latch is stored
        #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
        format: LatchFormat,
        #[command(subcommand)]
        command: Latch,
    },
    /// Run and check five stories, on --url, a throwaway server or memory://
    Demo,
    /// Print a shell's completion script
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the manual page, or write a page for each command
    #[command(after_help = help::MAN)]
    Man {
        /// Where to write the pages
        dir: Option<PathBuf>,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// redbaton's own, with all its promises
    #[default]
    Native,
    /// RLock
    Redisson,
    /// RFairLock
    RedissonFair,
    /// RFencedLock, the only other format with a token
    RedissonFenced,
    /// RReadWriteLock; --shared reads
    RedissonRw,
    /// RSemaphore, created with --limit if it is missing. A crash loses its permits for good
    RedissonSemaphore,
    /// RPermitExpirableSemaphore, created with --limit if it is missing
    RedissonExpirable,
    /// SET NX PX
    Plain,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub(crate) enum LatchFormat {
    /// redbaton's own
    #[default]
    Native,
    /// RCountDownLatch, which has no expiry, no participants and no delete
    Redisson,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Run {
    /// Share the lock with other --shared jobs
    #[arg(short, long, overrides_with = "exclusive", conflicts_with = "limit")]
    pub shared: bool,
    /// Share the lock with nobody (the default)
    #[arg(short = 'x', short_alias = 'e', long, conflicts_with = "limit")]
    pub exclusive: bool,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub semaphore: Semaphore,
    /// Run only if no job has started under NAME in this period of the server's clock
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    #[arg(conflicts_with_all = ["shared", "limit", "wait"])]
    pub once_per: Option<Duration>,
    /// With --once-per, also skip if the server has lost data, so that a job may have started
    #[arg(long, requires = "once_per")]
    pub skip_if_unsure: bool,
    /// How long the lock outlives a crash [default: 10s]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    pub lease: Option<Duration>,
    /// Stop the job after this long, and exit 76
    #[arg(long, value_name = "DUR", value_parser = parse_positive_duration)]
    pub max_hold: Option<Duration>,
    /// Run this with sh -c when the job is stopped for a loss or --max-hold
    #[arg(long, value_name = "CMD")]
    pub on_loss: Option<OsString>,
    /// Neither await nor stop processes that leave the command's group, such as daemons
    #[arg(long)]
    pub group_only: bool,
    /// What waiters are told about this job [default: the program's name]
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// How the lock is stored, so as to share it with other libraries
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// The lock. Several names are taken all or nothing
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<OsString>,
    /// The program and its arguments. No shell is involved
    #[arg(value_name = "COMMAND", required = true, last = true)]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct Acquire {
    /// How long the hold lasts unless it is extended or released
    #[arg(long, value_name = "DUR", value_parser = parse_lifetime)]
    pub lifetime: Duration,
    #[command(flatten)]
    pub waiting: Waiting,
    #[command(flatten)]
    pub semaphore: Semaphore,
    /// What waiters are told about this hold
    #[arg(long, value_name = "TEXT", default_value = "acquire")]
    pub label: String,
    /// The lock or semaphore
    pub name: OsString,
}

#[derive(clap::Args)]
pub(crate) struct Waiting {
    /// Fail at once if the lock is busy
    #[arg(short, long, visible_aliases = ["nb", "nonblocking"], conflicts_with = "wait")]
    pub nonblock: bool,
    /// Fail after waiting this long; 0 is --nonblock
    #[arg(short, long, visible_alias = "timeout", value_name = "DUR")]
    #[arg(value_parser = parse_duration)]
    pub wait: Option<Duration>,
    /// The exit status when the lock is not acquired
    #[arg(short = 'E', long, value_name = "CODE", default_value_t = exit::NOT_ACQUIRED)]
    pub conflict_exit_code: u8,
}

#[derive(clap::Args)]
pub(crate) struct Semaphore {
    /// Treat NAME as a semaphore of N permits
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// How many of those permits to take
    #[arg(long, value_name = "K", value_parser = value_parser!(u32).range(1..))]
    #[arg(default_value_t = 1, requires = "limit")]
    pub permits: u32,
}

#[derive(Subcommand)]
pub(crate) enum Latch {
    /// Create a latch, unless it exists
    Create {
        /// The latch
        name: OsString,
        /// How many participants must arrive
        #[arg(value_parser = value_parser!(u32).range(1..))]
        count: u32,
        /// How long they have. A native latch needs it
        #[arg(long, value_name = "DUR", value_parser = parse_duration)]
        expiry: Option<Duration>,
    },
    /// Count a participant, once however often it is named
    CountDown {
        /// The latch
        name: OsString,
        /// Who has arrived. A native latch needs it
        participant: Option<String>,
    },
    /// Wait until the latch is done (exit 0), expired (76) or missing (66)
    Wait {
        /// The latch
        name: OsString,
        /// Exit 75 after waiting this long
        #[arg(short, long, visible_alias = "timeout", value_name = "DUR")]
        #[arg(value_parser = parse_duration)]
        wait: Option<Duration>,
    },
    /// Delete a latch
    Delete {
        /// The latch
        name: OsString,
    },
}

impl Args {
    /// Parses the arguments, or explains and exits.
    pub(crate) fn from_command_line() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            // Clap quotes a misplaced argument, which may be a URL with a password.
            let mut message = error.to_string();
            for argument in env::args_os() {
                if let Some((_, address)) = argument.to_string_lossy().split_once("://") {
                    message = message.replace(&format!("://{address}"), "://...");
                }
            }
            message.lines().for_each(stderr::write_line);
            process::exit(exit::USAGE.into())
        })
    }
}

fn parse_positive_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = parse_duration(text)?;
    anyhow::ensure!(!duration.is_zero(), "must be more than zero");
    Ok(duration)
}

/// The library checks this too, but only once the wait for the lock is over.
fn parse_lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = parse_duration(text)?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(30 * 24 * 3600);
    anyhow::ensure!(allowed.contains(&lifetime), "must be from 100ms to 30days");
    Ok(lifetime)
}
