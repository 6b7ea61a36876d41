//! A TCP proxy that delays, holds, drops and cuts traffic.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use crate::frame;
use crate::link::Link;
use crate::port::Port;

const PROBE: &[u8] = b"*2\r\n$4\r\nINFO";

/// A fault proxy in front of a [`Server`](crate::Server), running on threads of its own.
///
/// Settings apply to open and later connections unless they say otherwise. A client's probes of the
/// address come at any time, so they do not count as connections, and their replies are not the "next".
#[derive(Debug)]
pub struct Proxy {
    state: Arc<Mutex<State>>,
    port: Port,
}

impl Proxy {
    pub(crate) fn start(server: SocketAddr) -> Self {
        let port = Port::reserve();
        let state = Arc::default();
        let (listener, shared) = (port.listen(), Arc::clone(&state));
        thread::spawn(move || accept(&listener, server, &shared));
        Self { state, port }
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.state.lock().cut_if(|_| true);
    }

    /// Closes the open connections and turns new ones away, or stops doing so.
    pub fn refuse(&self, on: bool) {
        let mut state = self.state.lock();
        state.refusing = on;
        state.cut_if(|_| on);
    }

    /// Swallows all traffic, closes included. Connections that lost any are closed when it ends.
    pub fn blackhole(&self, on: bool) {
        let mut state = self.state.lock();
        state.swallowing = on;
        state.cut_if(|link| !on && link.damaged);
    }

    /// Buffers requests on the connections open now.
    pub fn hold_requests(&self) {
        for link in self.state.lock().links.values_mut() {
            link.requests.holding = true;
        }
    }

    /// Buffers replies and pushes on the connections open now.
    pub fn hold_replies(&self) {
        for link in self.state.lock().links.values_mut() {
            link.replies.holding = true;
        }
    }

    /// Buffers replies and pushes, on later connections too.
    pub fn hold_all_replies(&self) {
        self.state.lock().holding_new_replies = true;
        self.hold_replies();
    }

    /// How much is buffered, in both directions.
    pub fn held_bytes(&self) -> usize {
        let held = |link: &Link| link.requests.pending.len() + link.replies.pending.len();
        self.state.lock().links.values().map(held).sum()
    }

    /// Delivers what was buffered, even if its sender has closed since, and stops buffering.
    pub fn resume(&self) {
        let mut state = self.state.lock();
        state.holding_new_replies = false;
        for id in state.links.keys().copied().collect::<Vec<_>>() {
            state.update(id, |link| {
                link.requests.holding = false;
                link.replies.holding = false;
            });
        }
    }

    /// Drops the next reply and closes its connection. A push does not count as a reply.
    pub fn cut_at_next_reply(&self) {
        self.state.lock().cutting_at_reply = true;
    }

    /// Swallows `message` pushes, or stops doing so.
    pub fn drop_pushes(&self, on: bool) {
        self.state.lock().dropping_messages = on;
    }

    /// Delays traffic by this much in each direction, keeping its order.
    pub fn delay(&self, each_way: Duration) {
        self.state.lock().delay = each_way;
    }

    /// How much has been forwarded to the server.
    pub fn bytes_to_server(&self) -> u64 {
        self.state.lock().bytes_to_server
    }

    /// How many script calls clients have sent.
    pub fn script_calls(&self) -> usize {
        self.state.lock().script_calls
    }

    /// How many connections have been let through.
    pub fn connections(&self) -> usize {
        self.state.lock().connections
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().dropped = true;
        self.cut();
        // Wakes the accepting thread.
        let _ = TcpStream::connect(self.port.address);
    }
}

#[derive(Debug, Default)]
struct State {
    links: HashMap<usize, Link>,
    accepted: usize,
    connections: usize,
    script_calls: usize,
    bytes_to_server: u64,
    delay: Duration,
    refusing: bool,
    swallowing: bool,
    holding_new_replies: bool,
    cutting_at_reply: bool,
    dropping_messages: bool,
    dropped: bool,
}

impl State {
    fn cut_if(&mut self, doomed: impl Fn(&Link) -> bool) {
        for (_, link) in self.links.extract_if(|_, link| doomed(link)) {
            link.cut();
        }
    }

    /// Changes a link, if it is still open, and forwards whatever can then move.
    fn update(&mut self, id: usize, change: impl FnOnce(&mut Link)) {
        let Some(link) = self.links.get_mut(&id) else {
            return;
        };
        change(link);
        self.bytes_to_server += link.requests.forward(self.delay) as u64;
        link.replies.forward(self.delay);
        if link.is_finished() {
            self.links.remove(&id);
        }
    }

    fn on_requests(&mut self, id: usize, unread: &mut Vec<u8>, ended: bool) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| link.is_probe.is_none() && !ended)
        {
            let is_probe = link.is_probe.insert(unread.starts_with(PROBE));
            self.connections += usize::from(!*is_probe);
        }
        self.script_calls += unread.windows(7).filter(|word| word == b"EVALSHA").count();
        self.update(id, |link| {
            link.requests.pending.append(unread);
            link.requests.ended = ended;
        });
    }

    fn on_replies(&mut self, id: usize, unread: &mut Vec<u8>, ended: bool) {
        let (mut rest, mut kept) = (&unread[..], Vec::new());
        let is_probe = self.links.get(&id).is_some_and(|link| link.is_probe == Some(true));
        while let Some(frame) = frame::length(rest).and_then(|end| rest.split_off(..end)) {
            if !is_probe && !frame::is_push(frame) && std::mem::take(&mut self.cutting_at_reply) {
                return self.links.remove(&id).iter().for_each(Link::cut);
            }
            if !(self.dropping_messages && frame::is_message(frame)) {
                kept.extend_from_slice(frame);
            }
        }
        unread.drain(..unread.len() - rest.len());
        self.update(id, |link| {
            link.replies.pending.append(&mut kept);
            link.replies.ended = ended;
        });
    }
}

fn accept(listener: &TcpListener, server: SocketAddr, shared: &Arc<Mutex<State>>) {
    for client in listener.incoming() {
        let mut state = shared.lock();
        if state.dropped {
            return;
        }
        if state.refusing {
            continue;
        }
        let (Ok(client), Ok(server)) = (client, TcpStream::connect(server)) else {
            continue;
        };
        let (client, server) = (Arc::new(client), Arc::new(server));
        let mut link = Link::new(&client, &server);
        link.replies.holding = state.holding_new_replies;
        state.accepted += 1;
        let id = state.accepted;
        state.links.insert(id, link);
        spawn_reader(client, id, Arc::clone(shared), State::on_requests);
        spawn_reader(server, id, Arc::clone(shared), State::on_replies);
    }
}

fn spawn_reader(
    source: Arc<TcpStream>,
    id: usize,
    shared: Arc<Mutex<State>>,
    on_bytes: fn(&mut State, usize, &mut Vec<u8>, bool),
) {
    thread::spawn(move || {
        let mut source = BufReader::with_capacity(1 << 16, &*source);
        let (mut unread, mut ended) = (Vec::new(), false);
        while !ended {
            let chunk = match source.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or_default(),
            };
            let size = chunk.len();
            ended = size == 0;
            let mut state = shared.lock();
            if !state.links.contains_key(&id) {
                return;
            } else if state.swallowing {
                state.update(id, |link| link.damaged = true);
            } else {
                unread.extend_from_slice(chunk);
                on_bytes(&mut state, id, &mut unread, ended);
            }
            source.consume(size);
        }
    });
}
