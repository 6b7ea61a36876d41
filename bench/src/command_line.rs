//! The time for each command that takes or changes a lock, beside `flock`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use redbaton::blocking::Block;

use crate::Bench;
use crate::results::Record;
use crate::table::{Spread, Table, time};
use crate::target::{Bound, Verdict};

const FLOCK: &str = "flock x true";
const RUN: &str = "redbaton run x -- true";
const ACQUIRE: &str = "redbaton acquire --lifetime 1m NEW";
/// `NEW` stands for a new name, and `ID` for a hold that is acquired before the clock starts.
const LINES: [&str; 9] = [
    RUN,
    "redbaton run --nonblock x -- true",
    "redbaton run --shared x -- true",
    "redbaton run --limit 8 x -- true",
    "redbaton run --once-per 1h NEW -- true",
    "redbaton run x y z -- true",
    ACQUIRE,
    "redbaton extend ID --lifetime 2m",
    "redbaton release ID",
];

pub(crate) fn compare(bench: &Bench, verdicts: &mut Vec<Verdict>) -> Result<usize> {
    let mut table =
        Table::new(bench, "Command line", "Command | Time a run (range) | Ratio to flock");
    let mut lines: Vec<_> = LINES.into_iter().filter(|line| table.wants(line)).collect();
    if lines.is_empty() {
        return Ok(0);
    }
    let built = std::env::current_exe()?.with_file_name("redbaton");
    let (Ok(redbaton), Ok(flock)) = (which::which(&built), which::which("flock")) else {
        eprintln!("The command line is not timed: that needs flock and {built:?}.");
        return Ok(0);
    };
    let shell = Shell { bench, redbaton, flock };
    lines.insert(0, FLOCK);
    let times = bench.interleave(&lines, |line| shell.mean_time(line));
    let mut flock = None;
    for (line, times) in lines.into_iter().zip(times) {
        let Ok(times) = times.inspect_err(|error| bench.note_failure(error)) else { continue };
        let spread = Spread::of(&times, |&time| time);
        flock = flock.or((line == FLOCK).then_some(spread.median));
        let ratio = flock.map(|flock| spread.ratio_to(flock)).unwrap_or_default();
        let row = format!("`{line}`");
        table.print(&[&row, &spread.show(time), &ratio]);
        bench.results.save(&Record::times(&table, line, &times))?;
        if line == RUN {
            let (figure, ratio) = ("time / flock".into(), flock.map(|flock| spread.median / flock));
            verdicts.push(Verdict { row, figure, ratio, bound: Bound::AtMost(3.0) });
        }
    }
    Ok(table.rows)
}

struct Shell<'a> {
    bench: &'a Bench,
    redbaton: PathBuf,
    flock: PathBuf,
}

impl Shell<'_> {
    fn mean_time(&self, line: &str) -> Result<f64> {
        self.bench.site().reset("")?.close().block()?;
        let (until, mut spent, mut runs) = (Instant::now() + self.bench.brief(), Duration::ZERO, 0);
        while runs == 0 || Instant::now() < until {
            let mut command = self.command(line)?;
            let started = Instant::now();
            let status = command.stdout(Stdio::null()).status()?;
            spent += started.elapsed();
            ensure!(status.success(), "`{line}` failed: {status}");
            runs += 1;
        }
        Ok(spent.as_secs_f64() / f64::from(runs))
    }

    fn command(&self, line: &str) -> Result<Command> {
        let mut command = Command::new(if line == FLOCK { &self.flock } else { &self.redbaton });
        for word in line.split(' ').skip(1) {
            match word {
                "NEW" => command.arg(fastrand::u64(..).to_string()),
                "ID" => command.arg(self.acquire()?),
                _ => command.arg(word),
            };
        }
        command.env("REDBATON_URL", self.bench.server.url()).current_dir(self.bench.server.dir());
        // Cargo's search path would slow the start of every program.
        command.env_remove("LD_LIBRARY_PATH");
        Ok(command)
    }

    fn acquire(&self) -> Result<String> {
        let output = self.command(ACQUIRE)?.stderr(Stdio::inherit()).output()?;
        let id = str::from_utf8(&output.stdout)?.lines().next();
        id.map(str::to_owned).with_context(|| format!("`{ACQUIRE}` failed: {}", output.status))
    }
}
