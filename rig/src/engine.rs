//! The in-process engine, served over TCP so that proxies and other processes can reach it.

use crate::listener::Listener;
use crate::port::Port;

#[derive(Debug)]
pub(crate) struct Engine {
    pub(crate) server: redbaton_memory::Server,
    _listener: Listener,
}

impl Engine {
    pub(crate) fn serve(port: &Port) -> Self {
        let server = redbaton_memory::Server::new();
        let shared = server.clone();
        let _listener = Listener::start(port, move |mut client| {
            let engine = shared.connect();
            async move {
                if let Ok(mut engine) = engine {
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut engine).await;
                }
            }
        });
        Self { server, _listener }
    }
}
