//! A bucket's use of a connection: greeting it, listening on it, and sending it batches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use redis::Value;
use tokio::sync::mpsc;

use crate::clock::Time;
use crate::error::{Error, invalid};
use crate::net::{Fault, Network, Node, Purpose, Standing};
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
    options: u16,
    /// When `primary` last redirected to `node`.
    redirected_at: Time,
}

impl Link {
    /// Returns the link, and the reply to an empty batch with the further `greeting` options. That
    /// batch also shuts out any that are still on their way over an earlier link.
    pub(crate) async fn open(
        network: &Network,
        primary: Arc<Node>,
        session: &mut Session,
        greeting: u16,
    ) -> Result<(Self, Reply), Fault> {
        let mut options = (option::SHARDED * u16::from(primary.is_sharded()))
            | (option::UNCONFIRMED * u16::from(network.is_cluster));
        let (mut greeting, redirected_at) = (greeting | options, network.clock.now());
        (session.term, session.imported) = (primary.address.term, false);
        let mut node = Arc::clone(&primary);
        let reply = loop {
            match greet(network, &node, session, greeting).await {
                Err(Fault::Ask(target)) if !session.imported => {
                    node = network.node(&target, Purpose::Commands).await?;
                    (session.imported, options) = (true, options | option::REDIRECTED);
                }
                Err(Fault::Unconfirmed)
                    if network.confirm(session.slot, &primary.address).await =>
                {
                    greeting &= !option::UNCONFIRMED;
                }
                reply => break reply,
            }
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
        let mut link = Self { node, primary, pushes, polls: false, options, redirected_at };
        let verb = if link.node.is_sharded() { "SSUBSCRIBE" } else { "SUBSCRIBE" };
        match link.node.send::<Value>(redis::cmd(verb).arg(inbox), link.is_asking()).await {
            Err(Fault::Other(Error::Denied(_)) | Fault::Full) => link.polls = true,
            other => drop(other?),
        }
        Ok((link, reply))
    }

    /// Sends when first polled. Replies come in that order, each with its batch's number.
    pub(crate) fn send(
        &self,
        session: &mut Session,
        batch: &Batch,
    ) -> impl Future<Output = Result<(Bytes, u64), Fault>> + use<> {
        let (command, number) = session.encode(batch, self.options, self.polls);
        let (node, asking) = (Arc::clone(&self.node), self.is_asking());
        async move { Ok((node.send::<Vec<u8>>(&command, asking).await?.into(), number)) }
    }

    pub(crate) fn decode(&self, bytes: Bytes, batch: &Batch, number: u64) -> Result<Reply, Fault> {
        let mut reply = reply::decode(bytes, batch, number).map_err(Error::from)?;
        reply.report.polls = self.polls;
        if self.polls {
            for outcome in &mut reply.report.outcomes {
                if let Outcome::Waiting(look) = outcome {
                    *look = POLL_INTERVAL.min(*look);
                }
            }
        }
        Ok(reply)
    }

    /// Checks that what has just arrived may be believed. It is asked on receipt, since a delayed
    /// batch runs long after it was sent.
    pub(crate) async fn vouch(
        &mut self,
        network: &Network,
        session: &Session,
    ) -> Result<Standing, Fault> {
        let now = network.clock.now();
        // The witnesses speak only of the slot's owner. Nobody reaches a successor of the importing
        // node until the owner redirects there, so the owner is the witness for that node.
        if self.is_asking() && self.redirected_at + network.trust() < now {
            match self.primary.query::<Value>(redis::cmd("HLEN").arg(&session.key)).await {
                Err(Fault::Ask(target)) if target == self.node.address => self.redirected_at = now,
                answer => return answer.and(Err(Fault::Ask(self.node.address.clone()))),
            }
        }
        network.vouch(session.slot, &self.primary, now).await
    }

    /// Has the server ask its replicas how far they are. The call that waits for them finds out by
    /// itself, so where `WAIT` is refused it only takes longer.
    pub(crate) fn prompt_replicas(&self) {
        let node = Arc::clone(&self.node);
        tokio::spawn(async move { node.query::<Value>(redis::cmd("WAIT").arg(1).arg(1)).await });
    }

    pub(crate) fn hung_up(&self) -> Fault {
        self.node.hung_up()
    }

    fn is_asking(&self) -> bool {
        self.options & option::REDIRECTED != 0
    }
}

async fn greet(
    network: &Network,
    node: &Node,
    session: &mut Session,
    options: u16,
) -> Result<Reply, Fault> {
    let empty = Batch { sent: network.clock.now(), ..Batch::default() };
    let (command, number) = session.encode(&empty, options, false);
    let bytes: Vec<u8> = node.run_script(&command, SCRIPT, session.imported).await?;
    let reply = reply::decode(bytes.into(), &empty, number).map_err(Error::from)?;
    session.record(&reply, empty.sent, network.clock.now());
    Ok(reply)
}
