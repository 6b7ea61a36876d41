//! Whom a relay holds back, and in which direction.

/// Whose connections a partition affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// Everyone.
    All,
    /// Those who begin with `HELLO`, `AUTH` or `INFO`, as redbaton does.
    Clients,
    /// Every other connection of those.
    SomeClients,
    /// The clients that log in under this name.
    User(&'static str),
    /// Replicas and Sentinels.
    Peers,
}

/// Which direction a partition affects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// Both.
    Both,
    /// Towards the server.
    Requests,
    /// From the server.
    Replies,
    /// From the server, once it has told a replica that a full sync begins.
    Snapshots,
}

/// One connection, as its first bytes describe it.
pub(crate) struct Caller {
    pub(crate) number: u64,
    pub(crate) opening: String,
}

impl Caller {
    pub(crate) fn command(&self) -> &str {
        self.opening.lines().nth(2).unwrap_or_default()
    }

    pub(crate) fn is_among(&self, callers: Callers) -> bool {
        let is_client = || ["HELLO", "AUTH", "INFO"].contains(&self.command());
        match callers {
            Callers::All => true,
            Callers::Clients => is_client(),
            Callers::SomeClients => is_client() && self.number.is_multiple_of(2),
            Callers::User(name) => {
                self.opening.lines().skip_while(|word| *word != "AUTH").nth(2) == Some(name)
            }
            Callers::Peers => !is_client(),
        }
    }
}
