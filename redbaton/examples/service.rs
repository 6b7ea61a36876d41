//! An axum service with a lock per account, Prometheus metrics and a graceful shutdown.
//!
//! Given an address such as `127.0.0.1:3000`, it serves `POST /accounts/{id}/debit` and
//! `GET /metrics` until Ctrl-C. Given none, it sends itself one request of each kind and stops.

use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use metrics_exporter_prometheus::PrometheusBuilder;
use redbaton::Client;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

async fn debit(State(client): State<Client>, Path(id): Path<u64>) -> (StatusCode, String) {
    let attempt = client.mutex(format!("account:{id}")).lock().timeout(Duration::from_secs(2));
    // If the caller hangs up, axum drops this future, which leaves the queue or releases.
    match attempt.run(async |token| format!("debited under token {token}\n")).await {
        Ok(receipt) => (StatusCode::OK, receipt),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error}\n")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let metrics = PrometheusBuilder::new().install_recorder()?;
    let client = Client::connect(url).await?;
    let upkeep = metrics.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            upkeep.run_upkeep();
        }
    });
    let routes = Router::new()
        .route("/accounts/{id}/debit", post(debit))
        .route("/metrics", get(async move || metrics.render()))
        .with_state(client.clone());

    let given = std::env::args().nth(1);
    let listener = TcpListener::bind(given.as_deref().unwrap_or("127.0.0.1:0")).await?;
    let address = listener.local_addr()?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serve = axum::serve(listener, routes).with_graceful_shutdown(async { drop(stopped.await) });
    let until_done = async {
        let _stop = stop;
        match given {
            Some(_) => tokio::signal::ctrl_c().await,
            None => try_out(address).await,
        }
    };
    tokio::try_join!(serve.into_future(), until_done)?;

    // Requests have drained, so closing takes no lock from any of them.
    Ok(client.close().await?)
}

async fn try_out(address: std::net::SocketAddr) -> std::io::Result<()> {
    let mut replies = String::new();
    for request in ["POST /accounts/42/debit", "GET /metrics"] {
        let mut socket = TcpStream::connect(address).await?;
        socket.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        socket.read_to_string(&mut replies).await?;
        // Metrics are recorded in the background, a few milliseconds late.
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    }
    println!("{replies}");
    assert!(replies.contains("redbaton_hold_seconds_count 1"), "run `redbaton init` first");
    Ok(())
}
