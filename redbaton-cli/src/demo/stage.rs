//! The server and the namespace that the demo runs on.

use std::fmt;

use redbaton::Client;

use super::throwaway::Throwaway;
use crate::exit::Outcome;
use crate::stderr::say;
use crate::{parameters, server};

pub(super) enum Stage {
    /// The user's server, of which we touch one new namespace.
    Borrowed {
        url: String,
        namespace: String,
    },
    Throwaway(Throwaway),
    Memory,
}

impl Stage {
    pub(super) async fn find(url: Option<&str>) -> Outcome<Self> {
        Ok(match url {
            Some(url) if server::is_private(url) => Self::Memory,
            Some(url) => Self::borrow(url),
            None => Throwaway::start().await?.map_or(Self::Memory, Self::Throwaway),
        })
    }

    /// The namespace goes inside the user's own, where any access rules that they have apply.
    fn borrow(url: &str) -> Self {
        let outer = parameters::get(url, "namespace");
        let outer = outer.as_deref().unwrap_or("redbaton");
        let namespace = format!("{outer}:demo-{:016x}", fastrand::u64(..));
        Self::Borrowed { url: parameters::set(url, "namespace", &namespace), namespace }
    }

    /// Deletes the namespace from a borrowed server, or says what is left.
    pub(super) async fn clear(&self) {
        if let Self::Borrowed { url, namespace } = self
            && let Err(error) = Client::delete_namespace(url).await
        {
            say(format_args!("please delete the keys {namespace}:*, as the demo cannot: {error}"));
        }
    }

    pub(super) fn url(&self) -> &str {
        match self {
            Self::Borrowed { url, .. } => url,
            Self::Throwaway(server) => &server.url,
            Self::Memory => "memory://",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Borrowed { namespace, .. } => {
                write!(f, "the given server, in the temporary namespace {namespace}")
            }
            Self::Throwaway(server) => write!(f, "a throwaway {}", server.program),
            Self::Memory => write!(f, "memory://, which runs the same Lua in this process"),
        }
    }
}
