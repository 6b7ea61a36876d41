//! Takes turns between threads, with no async runtime.

use redbaton::Client;
use redbaton::blocking::Block;

fn main() -> redbaton::Result<()> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).block()?;

    let spawn = |thread| {
        let printer = client.mutex("printer");
        std::thread::spawn(move || {
            let guard = printer.lock().block()?;
            println!("thread {thread} prints with token {}", guard.token());
            guard.unlock().block()
        })
    };
    for thread in [1, 2, 3].map(spawn) {
        thread.join().expect("it does not panic")?;
    }
    client.close().block()
}
