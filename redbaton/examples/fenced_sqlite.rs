//! Has SQLite refuse the write of a holder that stalled, by its fencing token.

use std::time::Duration;

use redbaton::{Client, Token};
use rusqlite::Connection;

/// Claims the row and reads it in one step, which shuts out every earlier holder.
fn read(db: &Connection, token: Token) -> rusqlite::Result<i64> {
    let sql = "UPDATE account SET fence = ?1 WHERE id = 42 AND fence <= ?1 RETURNING balance";
    db.query_row(sql, [token.get() as i64], |row| row.get(0))
}

/// Returns false if a later holder has been here.
fn write(db: &Connection, token: Token, balance: i64) -> rusqlite::Result<bool> {
    let sql = "UPDATE account SET balance = ?2 WHERE id = 42 AND fence = ?1";
    Ok(db.execute(sql, [token.get() as i64, balance])? == 1)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("REDBATON_URL").unwrap_or("redis://127.0.0.1".into());
    let client = Client::connect(url).await?;
    let account = client.mutex("account:42");
    let db = Connection::open_in_memory()?;
    db.execute_batch(
        "CREATE TABLE account (id INTEGER PRIMARY KEY, balance INTEGER, fence INTEGER);
         INSERT INTO account VALUES (42, 1000, 0);",
    )?;

    let stalled = account.lock().max_hold(Duration::from_millis(200)).await?;
    let stale_balance = read(&db, stalled.token())?;

    let next = account.lock().await?;
    let balance = read(&db, next.token())?;

    assert!(!write(&db, stalled.token(), stale_balance - 100)?);
    println!("token {} was refused", stalled.token());
    assert!(write(&db, next.token(), balance - 300)?);
    println!("token {} left {}", next.token(), read(&db, next.token())?);

    next.unlock().await?;
    Ok(client.close().await?)
}
