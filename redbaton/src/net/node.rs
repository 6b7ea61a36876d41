//! One connection to one server, shared by every bucket that lives there.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Cmd, FromRedisValue, InfoDict, PushInfo, PushKind, RedisError, Value,
};
use tokio::sync::{OnceCell, mpsc};
use tokio::time::timeout;

use super::address::Address;
use super::dial::{Connection, Dialer};
use super::fault::Fault;
use crate::clock::Time;
use crate::error::Error;

/// Short enough to find a dead socket and renew on another within a default lease.
const TIMEOUT: Duration = Duration::from_millis(2500);

pub(crate) struct Node {
    pub(crate) address: Address,
    /// Emptied when the connection fails, which ends every inbox.
    open: Arc<Mutex<Option<Open>>>,
    pub(crate) facts: Facts,
    /// When the connection was begun.
    pub(super) opened: Time,
    history: OnceCell<Option<String>>,
}

struct Open {
    connection: Connection,
    inboxes: BTreeMap<Vec<u8>, mpsc::UnboundedSender<Bytes>>,
}

/// What a server says of itself.
#[derive(Clone, Default)]
pub(crate) struct Facts {
    /// `standalone`, `cluster` or `sentinel`.
    pub(crate) mode: String,
    pub(crate) version: String,
}

/// A server's replication ids.
pub(crate) struct Lineage {
    /// Shared by a primary and its replicas, and changed by a promotion or a restart.
    pub(crate) history: Option<String>,
    /// What that was before the last promotion.
    pub(crate) parent: Option<String>,
}

impl Node {
    pub(super) async fn open(
        dialer: Arc<Dialer>,
        address: Address,
        now: Time,
    ) -> Result<Self, Fault> {
        let mut node = Self::dial(&dialer, address, now).await?;
        let mut hello: HashMap<String, Value> = node.query(&redis::cmd("HELLO")).await?;
        let mut fact = |name| {
            hello
                .remove(name)
                .and_then(|value| String::from_redis_value(value).ok())
                .unwrap_or_default()
        };
        node.facts = Facts { mode: fact("mode"), version: fact("version") };
        Ok(node)
    }

    /// Connects without asking for the server's facts.
    pub(super) async fn dial(dialer: &Dialer, address: Address, now: Time) -> Result<Self, Fault> {
        let open = Arc::new(Mutex::new(None));
        let routes = Arc::downgrade(&open);
        let mut config = AsyncConnectionConfig::new()
            .set_response_timeout(Some(TIMEOUT))
            .set_pipeline_buffer_size(1024);
        if dialer.gets_pushes() {
            config = config.set_push_sender(move |push| route(&routes, push));
        }
        let dialed = timeout(TIMEOUT, dialer.dial(&address, config)).await;
        let dialed = dialed.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        let connection = dialed.map_err(|error| Fault::classify(&error, &address).0)?;
        *open.lock() = Some(Open { connection, inboxes: BTreeMap::new() });
        Ok(Self { address, open, facts: Facts::default(), opened: now, history: OnceCell::new() })
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.lock().is_some()
    }

    /// Whether its channels belong to slots. Where they do not, a cluster broadcasts.
    pub(crate) fn is_sharded(&self) -> bool {
        self.facts.mode == "cluster" && !self.facts.version.starts_with("6.")
    }

    pub(crate) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Fault> {
        self.send(command, false).await
    }

    /// Sends a command, after `ASKING` if its key is on its way to this node.
    pub(crate) async fn send<T: FromRedisValue>(
        &self,
        command: &Cmd,
        asking: bool,
    ) -> Result<T, Fault> {
        let connection = self.open.lock().as_ref().map(|open| open.connection.clone());
        let mut connection = connection.ok_or_else(|| self.hung_up())?;
        let reply = if asking {
            let mut both = redis::pipe();
            both.cmd("ASKING").add_command(command.clone());
            connection
                .redis
                .send_packed_commands(&both, 1, 1)
                .await
                .map(|mut one| one.swap_remove(0))
        } else {
            connection.redis.send_packed_command(command).await
        };
        let reply = reply.and_then(Value::extract_error);
        reply.and_then(|value| Ok(T::from_redis_value(value)?)).map_err(|error| self.fail(&error))
    }

    /// Sends an `EVALSHA`, loading `source` if the server does not have it.
    pub(crate) async fn run_script<T: FromRedisValue>(
        &self,
        command: &Cmd,
        source: &str,
        asking: bool,
    ) -> Result<T, Fault> {
        match self.send(command, asking).await {
            Err(Fault::NoScript) => {
                self.query::<Value>(redis::cmd("SCRIPT").arg("LOAD").arg(source)).await?;
                self.send(command, asking).await
            }
            reply => reply,
        }
    }

    /// Returns the messages that will come on `channel`, once it is subscribed to. They end when
    /// the connection or the subscription does.
    pub(crate) fn inbox(&self, channel: &[u8]) -> mpsc::UnboundedReceiver<Bytes> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if let Some(open) = &mut *self.open.lock() {
            open.inboxes.insert(channel.to_vec(), sender);
        }
        receiver
    }

    /// Closes the inbox, and leaves `channel` in both families.
    pub(crate) async fn unsubscribe(&self, channel: &[u8]) {
        let connection = self.open.lock().as_mut().map(|open| {
            open.inboxes.remove(channel);
            open.connection.clone()
        });
        let Some(mut connection) = connection else { return };
        // The client crate does not take a sharded confirmation for a reply, so these two commands
        // count as one. A refusal would be a reply too many.
        let mut commands = redis::pipe();
        if self.is_sharded() {
            commands.cmd("SUNSUBSCRIBE").arg(channel);
        }
        commands.cmd("UNSUBSCRIBE").arg(channel);
        let reply = connection.redis.send_packed_commands(&commands, 0, 1).await;
        if reply.and_then(|reply| Value::Array(reply).extract_error()).is_err() {
            self.close();
        }
    }

    pub(crate) async fn lineage(&self) -> Result<Lineage, Fault> {
        let info: InfoDict = self.query(redis::cmd("INFO").arg("replication")).await?;
        let id = |name| info.get(name).filter(|id: &String| id.bytes().any(|digit| digit != b'0'));
        Ok(Lineage { history: id("master_replid"), parent: id("master_replid2") })
    }

    /// The server's history when this was first asked, or `None` if it will not say.
    pub(super) async fn history(&self) -> Result<Option<&str>, Fault> {
        let ask = async || match self.lineage().await {
            Err(Fault::Other(Error::Denied(_))) => Ok(None),
            lineage => lineage.map(|lineage| lineage.history),
        };
        Ok(self.history.get_or_try_init(ask).await?.as_deref())
    }

    pub(super) fn known_history(&self) -> Option<Option<&str>> {
        self.history.get().map(Option::as_deref)
    }

    pub(super) fn close(&self) {
        self.open.lock().take();
    }

    pub(crate) fn hung_up(&self) -> Fault {
        Error::Unreachable(format!("{}: the connection was lost", self.address)).into()
    }

    fn fail(&self, error: &RedisError) -> Fault {
        let (fault, usable) = Fault::classify(error, &self.address);
        if !usable {
            self.close();
        }
        fault
    }
}

fn route(routes: &Weak<Mutex<Option<Open>>>, push: PushInfo) -> Result<(), ()> {
    let routes = routes.upgrade().ok_or(())?;
    let mut open = routes.lock();
    let mut texts = push.data.into_iter().map_while(|value| match value {
        Value::BulkString(text) => Some(text),
        _ => None,
    });
    match (push.kind, open.as_mut(), texts.next(), texts.next()) {
        (PushKind::Message | PushKind::SMessage, Some(open), Some(channel), Some(message)) => {
            if let Some(inbox) = open.inboxes.get(&channel) {
                let _ = inbox.send(message.into());
            }
        }
        // The channel's slot has moved.
        (PushKind::SUnsubscribe, Some(open), Some(channel), _) => {
            drop(open.inboxes.remove(&channel))
        }
        (PushKind::Disconnection, ..) => *open = None,
        _ => {}
    }
    Ok(())
}
