//! What a bare connection sees.

use std::time::Duration;

use redbaton_memory::Server;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const MINUTE: Duration = Duration::from_secs(60);

/// Sends one command on a new connection, without `HELLO`.
async fn ask(server: &Server, command: &str) -> String {
    let words: Vec<_> =
        command.split(' ').map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    let mut socket = server.connect().unwrap();
    socket.write_all(format!("*{}\r\n{}", words.len(), words.concat()).as_bytes()).await.unwrap();
    let mut reply = Vec::with_capacity(4096);
    socket.read_buf(&mut reply).await.unwrap();
    String::from_utf8(reply).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_resp2_caller_learns_of_replication() {
    let reply = ask(&Server::new(), "INFO replication").await;
    assert!(reply.starts_with('$'), "{reply}");
    for line in ["connected_slaves:0", "master_repl_offset:0", "repl_backlog_active:0"] {
        assert!(reply.lines().any(|found| found == line), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_resets_the_uptime_and_the_count_of_flushes() {
    let server = Server::new();
    tokio::time::sleep(MINUTE).await;
    server.flush();
    let before = ask(&server, "INFO server commandstats").await;
    assert!(before.contains("uptime_in_seconds:60\r") && before.contains("flushall:calls=1"));
    server.restart();
    let after = ask(&server, "INFO server commandstats").await;
    assert!(after.contains("uptime_in_seconds:0\r") && !after.contains("flushall"));
}

#[tokio::test(start_paused = true)]
async fn run_ids_differ_from_their_first_digits() {
    let start = async || {
        let reply = ask(&Server::new(), "INFO server").await;
        reply.split_once("run_id:").unwrap().1[..8].to_owned()
    };
    assert_ne!(start().await, start().await);
}

#[tokio::test(start_paused = true)]
async fn the_clock_steps_both_ways() {
    let server = Server::new();
    let seconds = async || ask(&server, "TIME").await.lines().nth(2).unwrap().parse::<u64>();
    let start = seconds().await.unwrap();
    server.step_clock_forward(MINUTE);
    assert_eq!(seconds().await, Ok(start + 60));
    server.step_clock_back(MINUTE * 2);
    assert_eq!(seconds().await, Ok(start - 60));
}

#[tokio::test(start_paused = true)]
async fn pipelined_requests_share_one_round_trip() {
    let route = Server::new().route();
    route.delay(MINUTE);
    let mut socket = Server::named(&route.url()["memory://".len()..]).connect().unwrap();
    let sent = tokio::time::Instant::now();
    socket.write_all(&b"*1\r\n$4\r\nPING\r\n".repeat(10)).await.unwrap();
    socket.read_exact(&mut b"$4\r\nPONG\r\n".repeat(10)).await.unwrap();
    assert_eq!(sent.elapsed(), MINUTE * 2);
}
