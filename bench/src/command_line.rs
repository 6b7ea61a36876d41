//! The time for one `redbaton run`, beside `flock`.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use redbaton::blocking::Block;

use crate::Bench;
use crate::table::{Spread, Table, time};

pub(crate) fn compare(bench: &Bench) -> Result<usize> {
    let mut table =
        Table::new(bench, "Command line", "Command | Time a run (range) | Ratio to flock");
    let lines = ["redbaton run x -- true", "flock x true"];
    if !lines.iter().any(|line| table.wants(line)) {
        return Ok(0);
    }
    let built = std::env::current_exe()?.with_file_name("redbaton");
    let (Ok(redbaton), Ok(flock)) = (which::which(&built), which::which("flock")) else {
        eprintln!("The command line is not timed: that needs flock and {built:?}.");
        return Ok(0);
    };
    bench.reset("")?.close().block()?;
    let commands = [(redbaton, lines[0]), (flock, lines[1])];
    let times = bench.interleave(&commands, |(program, line)| mean_time(bench, program, line))?;
    let spreads = [0, 1].map(|command| Spread::of(&times[command], |&time| time));
    for (line, spread) in lines.iter().zip(&spreads) {
        let ratio = spread.ratio_to(spreads[1].median);
        table.print(&[&format!("`{line}`"), &spread.show(time), &ratio]);
    }
    Ok(table.rows)
}

fn mean_time(bench: &Bench, program: &Path, line: &str) -> Result<f64> {
    let mut command = Command::new(program);
    command
        .args(line.split(' ').skip(1))
        .env("REDBATON_URL", bench.server.url())
        .current_dir(bench.server.dir());
    let (started, mut runs) = (Instant::now(), 0);
    while runs == 0 || started.elapsed() < bench.options.seconds {
        let status = command.status()?;
        ensure!(status.success(), "`{line}` failed: {status}");
        runs += 1;
    }
    Ok(started.elapsed().as_secs_f64() / f64::from(runs))
}
