//! A lock's state in words and rows. Whoever shows them makes them printable.

use std::time::Duration;

use redbaton::{Holder, Status, Usage, Waiter, foreign};

use crate::text::{counted, printable, rounded};

pub(crate) const SUMMARY: [&str; 10] =
    ["NAME", "KIND", "HOLDERS", "WAITERS", "AGE", "LEASE", "TOKEN", "HOST", "PID", "LABEL"];

pub(crate) const TICKET: [&str; 8] =
    ["PLACE", "PERMITS", "AGE", "LEASE", "TOKEN", "HOST", "PID", "LABEL"];

/// Not "free": a server in a grace may have forgotten a holder.
pub(crate) const VACANT: &str = "no holder is on record";

/// A row under [`SUMMARY`], with the oldest holder.
pub(crate) fn summary(status: &Status) -> [String; 10] {
    let [age, lease, token, host, pid, label] =
        status.holders.first().map_or_else(|| ["-"; 6].map(String::from), holder);
    let name = printable(&status.name);
    let [holders, waiters] = [status.holder_count, status.waiter_count].map(|n| n.to_string());
    [name, kind(status), holders, waiters, age, lease, token, host, pid, label]
}

/// Rows under [`TICKET`]: the holders, then the queue.
pub(crate) fn tickets(status: &Status) -> impl Iterator<Item = [String; 8]> {
    let row = |place, permits: Option<u32>, [age, lease, token, host, pid, label]: [String; 6]| {
        let permits = permits.map_or_else(|| "all".to_owned(), |permits| permits.to_string());
        [place, permits, age, lease, token, host, pid, label]
    };
    let holders = status.holders.iter().map(move |it| row("holder".into(), it.permits, holder(it)));
    let waiters = (1..).zip(&status.waiters);
    holders.chain(waiters.map(move |(place, it)| row(place.to_string(), it.permits, waiter(it))))
}

fn holder(holder: &Holder) -> [String; 6] {
    let Holder { age, lease_left, token, host, pid, label, .. } = holder;
    let remark = match holder {
        Holder { broken: true, .. } => " broken",
        Holder { detached: true, .. } => " detached",
        _ => "",
    };
    let lease = rounded(*lease_left) + remark;
    [rounded(*age), lease, token.to_string(), host.clone(), pid.to_string(), label.clone()]
}

fn waiter(Waiter { age, host, pid, label, .. }: &Waiter) -> [String; 6] {
    [rounded(*age), "-".into(), "-".into(), host.clone(), pid.to_string(), label.clone()]
}

pub(crate) fn kind_name(usage: Usage) -> &'static str {
    match usage {
        Usage::Lock { shared: true, .. } => "shared",
        Usage::Lock { period_left: Some(_), .. } => "once-per",
        Usage::Lock { .. } => "mutex",
        Usage::Semaphore { .. } => "semaphore",
        Usage::Election => "election",
        Usage::Latch { .. } => "latch",
        _ => "other",
    }
}

/// The kind, with the permits that are out or the participants that have arrived.
pub(crate) fn kind(status: &Status) -> String {
    let name = kind_name(status.usage);
    match status.usage {
        Usage::Semaphore { limit, used } => format!("{name} {used}/{limit}"),
        Usage::Latch { count, remaining, .. } => format!("{name} {}/{count}", count - remaining),
        _ => name.to_owned(),
    }
}

pub(crate) fn headline(status: &Status) -> String {
    let holders = counted(status.holder_count, "holder");
    let state = match status.usage {
        Usage::Lock { period_left: Some(left), .. } => {
            format!("next period in {}, {holders}", rounded(left))
        }
        Usage::Latch { remaining: 0, .. } => "done".to_owned(),
        Usage::Latch { expires_in: Duration::ZERO, .. } => "expired".to_owned(),
        Usage::Latch { expires_in, .. } => format!("expires in {}", rounded(expires_in)),
        _ => holders,
    };
    format!("{}, {state}, {}", kind(status), counted(status.waiter_count, "waiter"))
}

/// Accounts for the tickets that are counted but have no row.
pub(crate) fn unlisted(status: &Status) -> Option<String> {
    let counted = status.holder_count as usize + status.waiter_count as usize;
    let rest = counted.saturating_sub(status.holders.len() + status.waiters.len());
    (rest > 0).then(|| format!("and {rest} more: observing, expired or past the first 1000"))
}

pub(crate) fn foreign_headline(status: &foreign::Status) -> String {
    let facts = [
        Some(status.format.to_string()),
        status.count.map(|count| format!("count {count}")),
        status.lease_left.map(|left| format!("expires in {}", rounded(left))),
        status.token.map(|token| format!("highest token {token}")),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(crate) fn grace(left: Duration) -> String {
    format!("in a grace for {}: no new grants, and forgotten holders may be running", rounded(left))
}
