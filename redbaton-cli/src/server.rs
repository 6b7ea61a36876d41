//! Reaching the server.

use redbaton::{Client, foreign};

use crate::exit::{self, Exit, Outcome};
use crate::stderr::say;
use crate::text::rounded;

const DEFAULT_URL: &str = "redis://127.0.0.1:6379";

pub(crate) async fn connect(url: Option<&str>) -> Outcome<Client> {
    Ok(Client::connect(shared(url)?).await?)
}

pub(crate) async fn connect_existing(url: Option<&str>) -> Outcome<Option<Client>> {
    Ok(Client::connect_existing(shared(url)?).await?)
}

pub(crate) async fn connect_foreign(url: Option<&str>) -> Outcome<foreign::Client> {
    Ok(foreign::Client::connect(shared(url)?).await?)
}

pub(crate) async fn init(url: Option<&str>, force: bool) -> Outcome {
    let url = shared(url)?;
    let client = if force { Client::force_init(url).await? } else { Client::init(url).await? };
    match client.grace() {
        None => say("the namespace is ready"),
        Some(left) => say(format_args!("the namespace is in a grace for {}", rounded(left))),
    }
    Ok(())
}

pub(crate) fn is_private(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| url.scheme() == "memory")
}

pub(crate) fn shared(url: Option<&str>) -> Outcome<&str> {
    let url = url.unwrap_or(DEFAULT_URL);
    if is_private(url) {
        let message = "memory:// is private to one process, so it would exclude nobody";
        return Err(Exit::failed(exit::USAGE, message));
    }
    Ok(url)
}
