//! The in-process engine, served over TCP so that proxies and other processes can reach it.

use std::thread;

use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::port::Port;

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) server: redbaton_memory::Server,
    _stop_on_drop: oneshot::Sender<()>,
}

impl Engine {
    pub(crate) fn serve(port: &Port) -> Self {
        let server = redbaton_memory::Server::new();
        let (_stop_on_drop, stopped) = oneshot::channel();
        let accepting = accept(port.listen(), server.clone());
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .expect("cannot start a runtime");
            runtime.spawn(accepting);
            let _ = runtime.block_on(stopped);
        });
        Self { server, _stop_on_drop }
    }
}

async fn accept(listener: std::net::TcpListener, server: redbaton_memory::Server) {
    listener.set_nonblocking(true).expect("bad listener");
    let listener = TcpListener::from_std(listener).expect("bad listener");
    loop {
        let (mut client, _) = listener.accept().await.expect("the engine cannot accept");
        let _ = client.set_nodelay(true);
        if let Ok(mut engine) = server.connect() {
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut engine).await },
            );
        }
    }
}
