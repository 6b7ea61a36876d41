//! `redbaton completions` and `man`, generated from the grammar.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::Args;
use crate::exit::{self, Exit, Outcome};

pub(crate) fn completions(shell: Shell) -> Outcome {
    // The generator would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "redbaton", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub(crate) fn man(dir: Option<&Path>) -> Outcome {
    let command = Args::command().disable_help_subcommand(true);
    let Some(dir) = dir else {
        return Ok(clap_mangen::Man::new(command).render(&mut io::stdout())?);
    };
    fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(command, dir)).map_err(|error| {
        Exit::failed(exit::SYSTEM, format_args!("cannot write the pages to {dir:?}: {error}"))
    })
}
