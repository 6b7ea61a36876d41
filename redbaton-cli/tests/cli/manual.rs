//! `--help`, `completions` and `man`.

use std::fs;
use std::process::Command;

use crate::world::{Process, World};

#[test]
fn help_and_manual_pages_have_examples() {
    let world = World::without_init(&[]);
    world.call("--help").exits(0).shows("Examples:");
    world.call("man").exits(0).shows(".TH redbaton 1").shows("redbaton\\-doctor(1)");
    world.call("man pages").exits(0);
    for command in ["run", "ls", "status", "top", "break", "doctor", "acquire", "latch"] {
        let example = format!("redbaton {command} ");
        world.call(&format!("{command} --help")).exits(0).shows("Examples:").shows(&example);
        let page = world.dir.path().join(format!("pages/redbaton-{command}.1"));
        assert!(fs::read_to_string(page).unwrap().contains(&example));
    }
}

#[test]
fn completions_complete() {
    let world = World::without_init(&[]);
    for shell in ["zsh", "Fish", "elvish", "powershell"] {
        world.call(&format!("completions {shell}")).exits(0).shows("doctor");
    }
    let script = world.call("completions bash").exits(0).stdout;
    let file = world.dir.path().join("script");
    let press_tab = "COMP_WORDS=(redbaton break --to); COMP_CWORD=2; \
                     _redbaton redbaton --to break; echo ${COMPREPLY[@]}";
    fs::write(&file, script + press_tab).unwrap();
    Process::start(Command::new("bash").arg(file)).exits(0).prints("--token\n");
}
