//! Runs redbaton under faults and checks what its clients were told. See `docs/testing.md`.

mod checker;
mod history;
mod real;
mod simulation;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::checker::Verdict;
use crate::real::{Control, Deck, Fault, Round, Topology};
use crate::simulation::Simulate;

/// Runs redbaton under faults and checks the history. Exits with 1 on a violation.
#[derive(Parser)]
#[command(name = "cargo xtask torture", args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    real: Real,
}

#[derive(Subcommand)]
enum Command {
    /// Simulate seeds on memory:// in virtual time, instead of using real servers
    Simulate(Simulate),
    /// Measure the time from fault to next grant at default settings
    Recovery {
        /// Where to run, side by side
        #[arg(
            long = "topology",
            value_delimiter = ',',
            default_value = "single,pair,sentinel,cluster"
        )]
        topologies: Vec<Topology>,
        /// Trials for each cell
        #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
        rounds: u16,
    },
    #[command(hide = true)]
    Worker(real::Worker),
    #[command(hide = true)]
    Contender(real::Contender),
}

#[derive(Args)]
struct Real {
    /// Where to run, side by side
    #[arg(long = "topology", value_delimiter = ',', default_values_t = Topology::value_variants().to_vec())]
    topologies: Vec<Topology>,
    /// A server binary. If there are several, each topology takes the next for each round
    #[arg(long = "server", value_name = "PATH", value_parser = |path: &str| which::which(path))]
    servers: Vec<PathBuf>,
    /// Inject only these faults into servers and networks
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    only: Vec<Fault>,
    /// Go on until servers and networks have had this many faults; those of clients come on top
    #[arg(long, default_value_t = 2000)]
    faults: u64,
    /// Go on until there have been this many grants
    #[arg(long, default_value_t = 1_000_000)]
    grants: u64,
    /// Faults on one set of servers, which is then audited
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    round: u16,
    /// Tasks per client on each busy family of names
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    crowd: u16,
    /// Chooses the faults and the work, though not their timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Run a lock that must fail, on a single server that restarts
    #[arg(long, conflicts_with_all = ["topologies", "only"])]
    control: Option<Control>,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    match cli.command {
        None => return report(&torture(&cli.real)),
        Some(Command::Simulate(options)) => return report(&options.run()),
        Some(Command::Recovery { topologies, rounds }) => {
            real::measure(&topologies, rounds.into());
        }
        Some(Command::Worker(worker)) => worker.run(),
        Some(Command::Contender(contender)) => contender.run(),
    }
    ExitCode::SUCCESS
}

fn report(verdict: &Verdict) -> ExitCode {
    let faults: Vec<_> = verdict.faults.iter().map(|(name, n)| format!("{n} {name}")).collect();
    println!("faults: {}\ntotal: {verdict}", faults.join(", "));
    verdict.violations.iter().for_each(|violation| println!("VIOLATION: {violation}"));
    ExitCode::from(u8::from(!verdict.violations.is_empty()))
}

fn torture(options: &Real) -> Verdict {
    let (topologies, only) = match options.control {
        Some(_) => (&[Topology::Single][..], &[Fault::RestartWithoutGrace][..]),
        None => (&options.topologies[..], &options.only[..]),
    };
    let with_deck = |&topology| Some((topology, Deck::new(topology, only)?));
    let sites: Vec<_> = topologies.iter().filter_map(with_deck).collect();
    if sites.is_empty() {
        let message = "none of these topologies can have any of these faults";
        Cli::command().error(ErrorKind::ArgumentConflict, message).exit();
    }
    let (mut rng, round) = (Rng::with_seed(options.seed), u64::from(options.round));
    let progress = Mutex::new((Verdict::default(), round * sites.len() as u64));
    let claim_round = || {
        let (total, faults) = &mut *progress.lock();
        let wanted = *faults < options.faults || total.grants < options.grants;
        *faults += round;
        wanted && total.violations.is_empty()
    };
    thread::scope(|scope| {
        for (index, (topology, mut deck)) in sites.into_iter().enumerate() {
            let (seed, progress) = (rng.u64(..), &progress);
            scope.spawn(move || {
                fastrand::seed(seed);
                let mut servers = options.servers.iter().cycle().skip(index);
                loop {
                    let server = servers.next().inspect(|path| rig::Server::choose(path));
                    let verdict = Round::new(topology, options.control, options.crowd.into())
                        .play(&mut deck, options.round.into());
                    let server = server.map(|path| format!(" on {}", path.display()));
                    println!("{topology:10} {verdict}{}", server.unwrap_or_default());
                    progress.lock().0.add(verdict);
                    if !claim_round() {
                        break;
                    }
                }
            });
        }
    });
    progress.into_inner().0
}
