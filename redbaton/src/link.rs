//! A bucket's use of a connection: greeting it, listening on it, and sending it batches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redis::Value;
use tokio::sync::mpsc;

use crate::error::{Error, invalid};
use crate::net::{Fault, Network, Node, Purpose};
use crate::ops::{Batch, Outcome};
use crate::wire::SCRIPT;
use crate::wire::reply::{self, Reply};
use crate::wire::request::{Session, option};

/// How often waiters ask where they may not listen.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Link {
    node: Arc<Node>,
    /// The slot's primary. It is not `node` while the slot is being migrated.
    pub(crate) primary: Arc<Node>,
    pub(crate) pushes: mpsc::UnboundedReceiver<Bytes>,
    pub(crate) polls: bool,
    options: u8,
}

impl Link {
    /// Returns the link, and the reply to an empty batch. That batch also shuts out any that are
    /// still on their way over an earlier link.
    pub(crate) async fn open(
        network: &Network,
        primary: Arc<Node>,
        session: &mut Session,
        init: bool,
    ) -> Result<(Self, Reply), Fault> {
        let mut options = option::SHARDED * u8::from(primary.is_sharded());
        let greeting = options | (option::INIT * u8::from(init));
        session.term = primary.address.term;
        let mut node = Arc::clone(&primary);
        let reply = match greet(&node, session, greeting, false).await {
            Err(Fault::Ask(target)) => {
                (node, options) =
                    (network.node(&target, Purpose::Commands).await?, options | option::REDIRECTED);
                greet(&node, session, greeting, true).await
            }
            reply => reply,
        };
        let reply = reply.map_err(|fault| match fault {
            Fault::Layout(stored) => Fault::Other(invalid!(
                "{:?} was set up as {stored:?}, but this client is for {:?}; all clients of a \
                 namespace must agree, so change the URL or use another namespace",
                session.key,
                session.layout,
            )),
            fault => fault,
        })?;

        let inbox = session.inbox();
        let pushes = node.inbox(inbox.as_bytes());
        let mut link = Self { node, primary, pushes, polls: false, options };
        let verb = if link.node.is_sharded() { "SSUBSCRIBE" } else { "SUBSCRIBE" };
        match link.node.send::<Value>(redis::cmd(verb).arg(inbox), link.is_asking()).await {
            Err(Fault::Other(Error::Denied(_)) | Fault::Full) => link.polls = true,
            other => drop(other?),
        }
        Ok((link, reply))
    }

    /// Sends when first polled. Replies come in that order.
    pub(crate) fn send(
        &self,
        session: &mut Session,
        batch: &Batch,
    ) -> impl Future<Output = Result<Bytes, Fault>> + use<> {
        let command = session.encode(batch, self.options, self.polls);
        let (node, asking) = (Arc::clone(&self.node), self.is_asking());
        async move { node.send::<Vec<u8>>(&command, asking).await.map(Bytes::from) }
    }

    pub(crate) fn decode(&self, bytes: Bytes, batch: &Batch) -> Result<Reply, Fault> {
        let mut reply = reply::decode(bytes, batch).map_err(Error::from)?;
        if self.polls {
            for outcome in &mut reply.report.outcomes {
                if let Outcome::Waiting(look) = outcome {
                    *look = POLL_INTERVAL.min(*look);
                }
            }
        }
        Ok(reply)
    }

    pub(crate) fn hung_up(&self) -> Fault {
        self.node.hung_up()
    }

    fn is_asking(&self) -> bool {
        self.options & option::REDIRECTED != 0
    }
}

async fn greet(
    node: &Node,
    session: &mut Session,
    options: u8,
    asking: bool,
) -> Result<Reply, Fault> {
    let empty = Batch::default();
    let command = session.encode(&empty, options, false);
    let bytes: Vec<u8> = node.run_script(&command, SCRIPT, asking).await?;
    Ok(reply::decode(bytes.into(), &empty).map_err(Error::from)?)
}
