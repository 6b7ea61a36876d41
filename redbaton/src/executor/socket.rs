//! Sockets that can be moved from one runtime's reactor to another's while they are in use.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::runtime::Handle;

/// After so many reads a socket lets other tasks run, so that a flood cannot hold up renewals.
const READS_IN_A_ROW: u32 = 64;

pub(crate) trait Movable: AsyncRead + AsyncWrite + Send + Unpin {
    fn move_to_current_runtime(self: Box<Self>) -> io::Result<Box<dyn Movable>>;
}

impl Movable for tokio::net::TcpStream {
    fn move_to_current_runtime(self: Box<Self>) -> io::Result<Box<dyn Movable>> {
        Ok(Box::new(Self::from_std(self.into_std()?)?))
    }
}

#[cfg(unix)]
impl Movable for tokio::net::UnixStream {
    fn move_to_current_runtime(self: Box<Self>) -> io::Result<Box<dyn Movable>> {
        Ok(Box::new(Self::from_std(self.into_std()?)?))
    }
}

/// All of a client's sockets, which move together.
#[derive(Default)]
pub(super) struct Sockets {
    all: Vec<Weak<Mutex<Slot>>>,
    reactor: Option<Handle>,
    heard: Arc<AtomicBool>,
}

impl Sockets {
    pub(super) fn add(&mut self, stream: Box<dyn Movable>) -> Socket {
        let mut slot = Slot { stream: Some(stream), user: Waker::noop().clone() };
        if let Some(reactor) = &self.reactor {
            slot.move_to(reactor);
        }
        let slot = Arc::new(Mutex::new(slot));
        self.all.retain(|slot| slot.strong_count() > 0);
        self.all.push(Arc::downgrade(&slot));
        Socket { slot, heard: Arc::clone(&self.heard), reads: 0 }
    }

    pub(super) fn move_to(&mut self, reactor: &Handle) {
        self.all.iter().filter_map(Weak::upgrade).for_each(|slot| slot.lock().move_to(reactor));
        self.reactor = Some(reactor.clone());
    }

    /// Whether anything was read since this was last asked.
    pub(super) fn take_heard(&self) -> bool {
        self.heard.swap(false, Ordering::Relaxed)
    }
}

struct Slot {
    /// A move that fails closes the connection, which is then opened again like any other.
    stream: Option<Box<dyn Movable>>,
    user: Waker,
}

impl Slot {
    fn move_to(&mut self, reactor: &Handle) {
        let _context = reactor.enter();
        // The new reactor does not know who is waiting. The slot's lock holds that task off till then.
        self.user.wake_by_ref();
        self.stream = self.stream.take().and_then(|stream| stream.move_to_current_runtime().ok());
    }
}

/// Reads and writes must come from one task.
pub(crate) struct Socket {
    slot: Arc<Mutex<Slot>>,
    heard: Arc<AtomicBool>,
    reads: u32,
}

impl Socket {
    fn poll<T>(
        &self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut dyn Movable>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let mut slot = self.slot.lock();
        slot.user.clone_from(cx.waker());
        poll(Pin::new(slot.stream.as_deref_mut().ok_or(io::ErrorKind::ConnectionAborted)?), cx)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.reads == READS_IN_A_ROW {
            self.reads = 0;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let read = self.poll(cx, |stream, cx| stream.poll_read(cx, buffer));
        self.reads = if read.is_ready() { self.reads + 1 } else { 0 };
        self.heard.fetch_or(read.is_ready(), Ordering::Relaxed);
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(cx, |stream, cx| stream.poll_write(cx, bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(cx, |stream, cx| stream.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(cx, |stream, cx| stream.poll_shutdown(cx))
    }
}
