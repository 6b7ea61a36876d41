//! One proxied connection.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Debug)]
pub(crate) struct Link {
    pub(crate) requests: Lane,
    pub(crate) replies: Lane,
    /// Something was swallowed, so the stream can never make sense again.
    pub(crate) damaged: bool,
    /// Whether it only asks where the address leads. Unknown until its first request.
    pub(crate) is_probe: Option<bool>,
}

impl Link {
    pub(crate) fn new(client: &Arc<TcpStream>, server: &Arc<TcpStream>) -> Self {
        Self {
            requests: Lane::to(server),
            replies: Lane::to(client),
            damaged: false,
            is_probe: None,
        }
    }

    pub(crate) fn cut(&self) {
        for lane in [&self.requests, &self.replies] {
            let _ = lane.destination.shutdown(Shutdown::Both);
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.requests.writer.is_none() && self.replies.writer.is_none()
    }
}

/// One direction of a link. It has a writing thread, since Tokio's timers round up to 1 ms.
#[derive(Debug)]
pub(crate) struct Lane {
    pub(crate) holding: bool,
    /// The source has closed, which the destination learns after the last byte.
    pub(crate) ended: bool,
    pub(crate) pending: Vec<u8>,
    destination: Arc<TcpStream>,
    writer: Option<mpsc::Sender<(Instant, Vec<u8>)>>,
}

impl Lane {
    fn to(destination: &Arc<TcpStream>) -> Self {
        let (writer, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
        let socket = Arc::clone(destination);
        let _ = socket.set_nodelay(true);
        thread::spawn(move || {
            for (due, chunk) in chunks {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                // A dead destination must not stop the other lane from delivering what it holds.
                let _ = (&*socket).write_all(&chunk);
            }
            let _ = socket.shutdown(Shutdown::Write);
        });
        Self {
            holding: false,
            ended: false,
            pending: Vec::new(),
            destination: Arc::clone(destination),
            writer: Some(writer),
        }
    }

    /// Sends what is pending, unless holding, and returns its size.
    pub(crate) fn forward(&mut self, delay: Duration) -> usize {
        let Some(writer) = self.writer.as_ref().filter(|_| !self.holding) else {
            return 0;
        };
        let size = self.pending.len();
        if size > 0 {
            let _ = writer.send((Instant::now() + delay, std::mem::take(&mut self.pending)));
        }
        if self.ended {
            self.writer = None;
        }
        size
    }
}
