//! Reaching the server.

use redbaton::Client;

use crate::exit::{self, Exit, Outcome};
use crate::stderr::{rounded, say};

const DEFAULT_URL: &str = "redis://127.0.0.1:6379";

pub(crate) async fn connect(url: Option<&str>) -> Outcome<Client> {
    Ok(Client::connect(shared(url)?).await?)
}

pub(crate) async fn init(url: Option<&str>) -> Outcome {
    match Client::init(shared(url)?).await?.grace() {
        None => say("the namespace is ready"),
        Some(left) => say(format_args!("the namespace is in a grace for {}", rounded(left))),
    }
    Ok(())
}

pub(crate) fn is_private(url: &str) -> bool {
    url::Url::parse(url).is_ok_and(|url| url.scheme() == "memory")
}

fn shared(url: Option<&str>) -> Outcome<&str> {
    let url = url.unwrap_or(DEFAULT_URL);
    if is_private(url) {
        let message = "memory:// is private to one process, so it would exclude nobody";
        return Err(Exit::failed(exit::USAGE, message));
    }
    Ok(url)
}
