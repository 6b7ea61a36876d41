//! `redbaton break`: taking a lock away from a holder that is stuck.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use redbaton::{Client, Error};

use crate::exit::{self, Exit, Outcome};
use crate::look;
use crate::stderr::say;
use crate::text::rounded;

pub(crate) async fn run(url: Option<&str>, name: &OsStr, token: Option<u64>) -> Outcome {
    let client = look::connect(url).await?.ok_or_else(|| not_held(name))?;
    let token = match token {
        Some(token) => token,
        None => ask(&client, name).await?,
    };
    let left = client.break_lock(name.as_bytes(), token).await.map_err(|error| match error {
        Error::Lost(_) => Exit::failed(
            exit::LOST,
            format_args!("no holder of {name:?} has the token {token}; nothing changed"),
        ),
        other => other.into(),
    })?;
    say(format_args!(
        "broke {name:?}; it passes on when its holder lets go, or in {} at the latest",
        rounded(left)
    ));
    Ok(())
}

/// Returns a token that the user has seen, so that a holder who comes meanwhile is spared.
async fn ask(client: &Client, name: &OsStr) -> Outcome<u64> {
    let status = client.status(name.as_bytes()).await?;
    look::mention_grace(client);
    let status = status.filter(|status| !status.holders.is_empty());
    let status = status.ok_or_else(|| not_held(name))?;
    look::print_queue(&status)?;
    let chosen = match &status.holders[..] {
        [holder] => {
            let answer = prompt("break this holder's lock? [y/N]")?.to_lowercase();
            matches!(&answer[..], "y" | "yes").then_some(holder)
        }
        holders => {
            let answer = prompt("which holder? Enter its token, or nothing to leave them all")?;
            holders.iter().find(|holder| holder.token.to_string() == answer)
        }
    };
    let declined = || Exit::failed(exit::FAILED, "no holder was chosen; nothing changed");
    chosen.map(|holder| holder.token.get()).ok_or_else(declined)
}

fn prompt(question: &str) -> io::Result<String> {
    say(question);
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_owned())
}

fn not_held(name: &OsStr) -> Exit {
    Exit::failed(exit::LOST, format_args!("{name:?} has no holder on record; nothing changed"))
}
