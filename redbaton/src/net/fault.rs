//! What an error from a server or a socket means for the caller.

use redis::{ErrorKind, RedisError};

use super::address::Address;
use crate::error::{Error, invalid};

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The key's slot is on its way to this node, and the key is no longer on the old one.
    Ask(Address),
    NoScript,
    /// The bucket needs a grace, which only a primary that enough others name may begin.
    Unconfirmed,
    /// The server is at `maxmemory`, where Redis 8 refuses subscriptions.
    Full,
    /// The user may not use one of the command's keys.
    KeyDenied(String),
    /// The key holds something else.
    WrongType,
    /// The bucket has this other layout.
    Layout(String),
    /// [`Error::Unreachable`] if trying again may help, and otherwise a refusal.
    Other(Error),
}

impl Fault {
    /// Also returns whether the connection is still worth using.
    pub(super) fn classify(error: &RedisError, from: &Address) -> (Self, bool) {
        let detail = error.detail().unwrap_or_default();
        // Before Redis 7, an error inside a script arrives wrapped in one of the script's own.
        let mentions = |text: &str| error.code() == Some(text) || detail.contains(text);
        let unreachable = || Self::Other(Error::Unreachable(format!("{from}: {error}")));
        let denied = |message: String| Self::Other(Error::Denied(message));
        let fault = match (error.code().unwrap_or_default(), error.redirect_node()) {
            ("ASK", Some((host, _))) => from.resolve(host).map_or_else(unreachable, Self::Ask),
            ("NOPERM", _) if detail.contains(" key") => {
                Self::KeyDenied(format!("{from}: {detail}"))
            }
            ("NOSCRIPT", _) => Self::NoScript,
            ("UNCONFIRMED", _) => Self::Unconfirmed,
            ("ACCESS", _) if detail == "sentinel" => Self::Other(invalid!(
                "the namespace is used through Sentinel, and a client of {from} alone would not \
                 follow a failover; use the redis+sentinel:// URL, or once all its clients have \
                 stopped, run `redbaton init --force` with this one"
            )),
            ("ACCESS", _) => Self::Other(invalid!(
                "the namespace is in use by clients that do not go through Sentinel, and would not \
                 follow a failover; give all clients one URL, and once those have stopped, run \
                 `redbaton init --force` with it"
            )),
            ("OOM", _) => Self::Full,
            ("LAYOUT", _) => Self::Layout(detail.to_owned()),
            ("MOVED" | "STALE" | "TRYAGAIN" | "CLUSTERDOWN" | "BUSY" | "LOADING", _) => {
                unreachable()
            }
            ("NOINFO", _) => denied(format!(
                "{from} refuses INFO ({detail}), so a failover or a restart from a snapshot would \
                 go unnoticed and exclusion cannot be promised; allow INFO, or accept this with \
                 without_info=true in the URL"
            )),
            ("NOTIME", _) => denied(format!(
                "{from} refuses TIME in scripts ({detail}), so exclusion and fencing would depend \
                 on the clients' clocks agreeing; allow TIME, or accept this with \
                 without_time=true in the URL"
            )),
            _ if mentions("WRONGTYPE") => Self::WrongType,
            _ if error.kind() == ErrorKind::AuthenticationFailed
                || ["WRONGPASS", "NOAUTH"].into_iter().any(mentions) =>
            {
                return (denied(format!("{from} wants another user name or password")), false);
            }
            _ if ["NOPERM", "user executing the script", "ACL failure", "unknown command"]
                .into_iter()
                .any(mentions) =>
            {
                denied(format!("{from}: {detail}"))
            }
            _ if error.kind() == ErrorKind::RESP3NotSupported => {
                Self::Other(invalid!("{from} does not speak RESP3; Redis 6.2 or later is needed"))
            }
            _ if mentions("DB index") || mentions("SELECT is not allowed") => {
                Self::Other(invalid!("{from} has no such database: {detail}"))
            }
            // READONLY among them: the same address may lead to the new primary next time.
            _ => return (unreachable(), false),
        };
        (fault, true)
    }

    /// Words the fault for a caller who was using `key`.
    pub(crate) fn about(self, key: &str) -> Error {
        match self {
            Self::Ask(_) => Error::Unreachable(format!("{key:?} is moving to another node")),
            Self::NoScript => Error::Unreachable("the server lost its scripts".to_owned()),
            Self::Unconfirmed => {
                Error::Unreachable("too few of the cluster's primaries name this one".to_owned())
            }
            Self::Full => Error::Unreachable("the server is out of memory".to_owned()),
            Self::WrongType => invalid!("the key {key:?} holds something that is not redbaton's"),
            Self::Layout(layout) => invalid!("the key {key:?} has the layout {layout:?}"),
            Self::KeyDenied(message) => Error::Denied(message),
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
