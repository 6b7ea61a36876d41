//! The socket between the wrapper and its watchdog. Each message is a line of JSON.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::{future, slice};

use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;

const ONE_FILE: usize = rustix::cmsg_space!(ScmRights(1));

pub(super) struct Channel {
    socket: UnixStream,
    /// The same socket, only to wait on. A read through it could miss what has just arrived.
    bell: tokio::net::UnixStream,
    unread: Vec<u8>,
    closed: bool,
}

impl Channel {
    pub(super) fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        let bell = tokio::net::UnixStream::from_std(socket.try_clone()?)?;
        Ok(Self { socket, bell, unread: Vec::new(), closed: false })
    }

    /// Sends a short message. It is dropped if the other end is dead or has long been frozen,
    /// since waiting for that end would stop this one from keeping the deadlines.
    pub(super) fn send(&self, message: &impl Serialize) {
        let _ = send_short(&self.socket, message);
    }

    /// Sends a message of any length, and waits for room if need be.
    pub(super) fn send_long(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let mut socket = &self.socket;
        socket.set_nonblocking(false)?;
        socket.write_all(&line)?;
        socket.set_nonblocking(true)
    }

    /// Returns an async-signal-safe twin of [`send`](Self::send).
    pub(super) fn sender<T: Serialize>(
        &self,
    ) -> io::Result<impl Fn(&T) -> io::Result<()> + use<T>> {
        let socket = self.socket.try_clone()?;
        Ok(move |message: &T| send_short(&socket, message))
    }

    /// Returns the next message that has arrived.
    pub(super) fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let result = self.socket.read_to_end(&mut self.unread);
        self.closed |= !result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let end = self.unread.iter().position(|&byte| byte == b'\n')?;
        let message = serde_json::from_slice(self.unread.drain(..=end).as_slice());
        self.closed |= message.is_err();
        message.ok()
    }

    /// Waits until [`receive`](Self::receive), having returned `None`, is worth calling again.
    pub(super) async fn changed(&self) {
        if self.closed || self.bell.readable().await.is_err() {
            return future::pending().await;
        }
        // Clears the readiness, as the caller is about to read all there is.
        let _ = self.bell.try_io(Interest::READABLE, || Err::<(), _>(ErrorKind::WouldBlock.into()));
    }

    /// Whether `receive` has found that the other end is gone.
    pub(super) fn is_closed(&self) -> bool {
        self.closed
    }

    pub(super) fn close(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Makes one write, which the system does not split, and does not allocate.
fn send_short(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = io::Cursor::new([0; 256]);
    serde_json::to_writer(&mut line, message)?;
    line.write_all(b"\n")?;
    socket.write_all(&line.get_ref()[..line.position() as usize])
}

pub(super) fn send_file(socket: &UnixStream, file: BorrowedFd<'_>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); ONE_FILE];
    let mut files = SendAncillaryBuffer::new(&mut space);
    files.push(SendAncillaryMessage::ScmRights(slice::from_ref(&file)));
    retry_on_intr(|| sendmsg(socket, &[IoSlice::new(&[0])], &mut files, SendFlags::empty()))?;
    Ok(())
}

pub(super) fn receive_file(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); ONE_FILE];
    let mut files = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut files, RecvFlags::empty())
    })?;
    let file = files.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let file = file.ok_or(ErrorKind::UnexpectedEof)?;
    fcntl_setfd(&file, FdFlags::CLOEXEC)?;
    Ok(file)
}
