//! Distributed locks and semaphores on Redis and Valkey: queued, renewed and fenced.
//!
//! ```
//! # async fn debit(_: u32, _: redbaton::Token) -> redbaton::Result<()> { Ok(()) }
//! # #[tokio::main] async fn main() -> redbaton::Result<()> {
//! # let url = "memory://";
//! let client = redbaton::Client::connect(url).await?;
//!
//! let guard = client.mutex("account:42").lock().await?;
//! debit(100, guard.token()).await?;
//! guard.unlock().await?;
//!
//! // Or have the work cancelled if the lock is lost:
//! client.mutex("account:42").lock().run(|token| debit(100, token)).await??;
//! client.close().await?;
//! # Ok(()) }
//! ```
//!
//! A [`Client`] hands out a [`Mutex`], [`RwLock`], [`Semaphore`], [`Election`] or [`Latch`] by name.
//! An attempt is an [`Acquire`], and its result a [`Guard`]. Threads use [`blocking`].
//!
//! Conflicting guards are never valid together, and a holder hears of its loss before anyone else
//! is granted. No lock can stop a frozen process from writing when it wakes, though: only a
//! resource that checks the [`Token`] can.
//!
//! # Turns
//!
//! Tasks of one client that wait for the same mutex, with the same lease and label, share one place
//! in the server's queue. When it is granted, those already waiting get the lock one after another
//! without the network, for at most 64 grants or 50 ms. Then the client goes to the back.
//!
//! # URLs
//!
//! ```text
//! redis://[user:password@]host[:port][/database]      one server, or any node of a cluster
//! rediss://...                                        with TLS; also valkey:// and valkeys://
//! unix:///path/to/socket[?db=0&user=u&pass=p]
//! redis+sentinel://[user:password@]host:port,host:port/service[/database]
//! memory://[name]                                     in this process, with the `memory` feature
//! ```
//!
//! | Parameter | Default | Meaning |
//! |---|---|---|
//! | `namespace` | `redbaton` | Every key and channel starts with `<namespace>:`. |
//! | `max_lease` | `10s` | The longest lease. A namespace's clients must agree on it. |
//! | `failover_overlap` | `5s` | How long clients may go on believing a deposed primary. Likewise. |
//! | `tls_ca`, `tls_cert`, `tls_key` | | PEM files for a private CA and a client certificate. |
//! | `sentinel_username`, `sentinel_password` | | Credentials for the Sentinels. |
//! | `without_info`, `without_time` | `false` | Accept a server that refuses `INFO` or `TIME`. |

#![forbid(unsafe_code)]

mod acquire;
mod acquiring;
mod attempt;
pub mod blocking;
mod claim;
mod client;
mod clock;
mod config;
pub mod doctor;
mod driver;
mod election;
mod engine;
mod error;
mod event;
mod executor;
mod fence;
mod first_use;
pub mod foreign;
mod format;
mod guard;
mod handle;
mod hold_id;
mod holder;
mod interop;
mod lane;
mod latch;
mod link;
mod mutex;
mod name;
mod net;
mod ops;
mod owner;
mod reentry;
mod section;
mod semaphore;
mod state;
mod status;
mod telemetry;
mod text;
mod token;
mod wire;

#[cfg(feature = "memory")]
pub use redbaton_memory as memory;

pub use crate::acquire::Acquire;
pub use crate::acquiring::Acquiring;
pub use crate::client::Client;
pub use crate::clock::parse_duration;
pub use crate::election::{Election, Leader};
pub use crate::error::{Error, Loss, Result};
pub use crate::guard::Guard;
pub use crate::hold_id::HoldId;
pub use crate::holder::Holder;
pub use crate::latch::{Arrival, Latch};
pub use crate::mutex::{Mutex, RwLock};
pub use crate::name::MAX_NAME_LEN;
pub use crate::owner::Owner;
pub use crate::semaphore::Semaphore;
pub use crate::state::MAX_PENDING;
pub use crate::status::{Status, Usage, Waiter};
pub use crate::token::Token;
