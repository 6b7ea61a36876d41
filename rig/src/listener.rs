//! A port that is served on a thread of its own.

use std::thread;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::port::Port;

/// Dropping it closes the port and every connection.
#[derive(Debug)]
pub(crate) struct Listener {
    _stop_on_drop: oneshot::Sender<()>,
}

impl Listener {
    /// Runs what `serve` makes of each connection as a task.
    pub(crate) fn start<F>(
        port: &Port,
        mut serve: impl FnMut(TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let listener = port.listen();
        listener.set_nonblocking(true).expect("bad listener");
        let accepting = async move {
            let listener = TcpListener::from_std(listener).expect("bad listener");
            loop {
                let (caller, _) = listener.accept().await.expect("cannot accept");
                let _ = caller.set_nodelay(true);
                tokio::spawn(serve(caller));
            }
        };
        let (_stop_on_drop, stopped) = oneshot::channel();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.expect("cannot start a runtime");
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self { _stop_on_drop }
    }
}
