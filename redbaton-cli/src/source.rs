//! Which of the library's locks the options stand for.

use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use redbaton::{Acquire, Client, Guard, Token, foreign};

use crate::args::{Format, Run, Semaphore};
use crate::exit::{self, Exit, Outcome};
use crate::server;

/// A connection that hands out one kind of lock.
pub(crate) trait Source {
    type Token: 'static;

    fn lock(&self, name: &[u8]) -> Acquire<Self::Token>;

    async fn close(&self) -> redbaton::Result<()>;

    /// The token that is valid for every name held.
    fn token(_guard: &Guard<Self::Token>) -> Option<Token> {
        None
    }

    fn token_of(_guard: &Guard<Self::Token>, _name: &[u8]) -> Option<Token> {
        None
    }

    fn may_have_run(_guard: &Guard<Self::Token>) -> bool {
        false
    }

    fn grace(&self) -> Option<Duration> {
        None
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Mode {
    Exclusive,
    Shared,
    Permits { limit: u32, count: u32 },
    OncePer { period: Duration, skips_if_unsure: bool },
}

impl From<&Semaphore> for Mode {
    fn from(&Semaphore { limit, permits }: &Semaphore) -> Self {
        limit.map_or(Self::Exclusive, |limit| Self::Permits { limit, count: permits })
    }
}

impl Mode {
    /// Refuses what the format cannot do, since another lock in its place would exclude nobody.
    pub(crate) fn of(args: &Run) -> Outcome<Self> {
        let mode = match args.once_per {
            Some(period) => Self::OncePer { period, skips_if_unsure: args.skip_if_unsure },
            None if args.shared => Self::Shared,
            None => Self::from(&args.semaphore),
        };
        let counts = matches!(args.format, Format::RedissonSemaphore | Format::RedissonExpirable);
        let refusal = match (mode, args.format) {
            (Self::Exclusive, _) if counts => "a semaphore's format needs --limit",
            (Self::Exclusive, _) => return Ok(mode),
            _ if args.names.len() > 1 => {
                "several names cannot be used with --shared, --limit or --once-per"
            }
            (_, Format::Native) | (Self::Shared, Format::RedissonRw) => return Ok(mode),
            (Self::Permits { .. }, _) if counts => return Ok(mode),
            (Self::Permits { .. }, _) => {
                "--limit needs --format native, redisson-semaphore or redisson-expirable"
            }
            (Self::Shared, _) => "--shared needs --format native or redisson-rw",
            (Self::OncePer { .. }, _) => "--once-per needs --format native",
        };
        Err(Exit::failed(exit::USAGE, refusal))
    }
}

pub(crate) struct Native {
    pub client: Client,
    mode: Mode,
}

impl Native {
    pub(crate) async fn connect(url: Option<&str>, mode: Mode) -> Outcome<Self> {
        Ok(Self { client: server::connect(url).await?, mode })
    }
}

impl Source for Native {
    type Token = Token;

    fn lock(&self, name: &[u8]) -> Acquire {
        match self.mode {
            Mode::Exclusive => self.client.mutex(name).lock(),
            Mode::Shared => self.client.rwlock(name).read(),
            Mode::Permits { limit, count } => self.client.semaphore(name, limit).acquire(count),
            Mode::OncePer { period, skips_if_unsure } => {
                let once = self.client.mutex(name).once_per(period);
                if skips_if_unsure { once.skip_if_unsure() } else { once }
            }
        }
    }

    async fn close(&self) -> redbaton::Result<()> {
        self.client.close().await
    }

    fn token(guard: &Guard) -> Option<Token> {
        Some(guard.token())
    }

    fn token_of(guard: &Guard, name: &[u8]) -> Option<Token> {
        guard.tokens().find(|(held, _)| *held == name).map(|(_, token)| token)
    }

    fn may_have_run(guard: &Guard) -> bool {
        guard.may_have_run()
    }

    fn grace(&self) -> Option<Duration> {
        self.client.grace()
    }
}

/// The one foreign format that has tokens.
pub(crate) struct Fenced(foreign::Client);

impl Fenced {
    pub(crate) async fn connect(url: Option<&str>) -> Outcome<Self> {
        server::connect_foreign(url).await.map(Self)
    }
}

impl Source for Fenced {
    type Token = Token;

    fn lock(&self, name: &[u8]) -> Acquire {
        self.0.fenced_lock(name).lock()
    }

    async fn close(&self) -> redbaton::Result<()> {
        self.0.close().await
    }

    fn token(guard: &Guard) -> Option<Token> {
        Some(guard.token())
    }

    fn token_of(guard: &Guard, name: &[u8]) -> Option<Token> {
        Native::token_of(guard, name)
    }
}

/// Every other foreign format.
pub(crate) struct Unfenced {
    client: foreign::Client,
    format: Format,
    mode: Mode,
}

impl Unfenced {
    /// Also creates a semaphore that does not exist.
    pub(crate) async fn connect(url: Option<&str>, args: &Run, mode: Mode) -> Outcome<Self> {
        let this = Self { client: server::connect_foreign(url).await?, format: args.format, mode };
        if let Mode::Permits { limit, count } = mode {
            // The format records no limit, so the library cannot know that this would wait for ever.
            if count > limit {
                return Err(Exit::failed(exit::USAGE, "--permits is more than --limit"));
            }
            this.semaphore(args.names[0].as_bytes()).try_set_permits(limit).await?;
        }
        Ok(this)
    }

    fn semaphore(&self, name: &[u8]) -> foreign::Semaphore {
        match self.format {
            Format::RedissonExpirable => self.client.expirable_semaphore(name),
            _ => self.client.semaphore(name),
        }
    }
}

impl Source for Unfenced {
    type Token = foreign::Unfenced;

    fn lock(&self, name: &[u8]) -> Acquire<Self::Token> {
        match (self.mode, self.format) {
            (Mode::Permits { count, .. }, _) => self.semaphore(name).acquire(count),
            (Mode::Shared, _) => self.client.rwlock(name).read(),
            (_, Format::RedissonRw) => self.client.rwlock(name).write(),
            (_, Format::RedissonFair) => self.client.fair_lock(name).lock(),
            (_, Format::Plain) => self.client.plain(name).lock(),
            _ => self.client.rlock(name).lock(),
        }
    }

    async fn close(&self) -> redbaton::Result<()> {
        self.client.close().await
    }
}
