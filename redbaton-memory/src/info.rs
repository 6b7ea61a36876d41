//! What a server process says of itself in `INFO`.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::Instant;

pub(crate) struct Info {
    id: u64,
    started: Instant,
    pub(crate) flushes: u64,
    pub(crate) replication: String,
    pub(crate) stats: String,
    /// Lines of `commandstats`, apart from the flushes.
    pub(crate) commands: String,
}

impl Info {
    pub(crate) fn new() -> Self {
        Self::after(0)
    }

    /// That of a replica of this process, once it is promoted.
    pub(crate) fn successor(&self) -> Self {
        Self { started: self.started, ..Self::after(self.id) }
    }

    fn after(predecessor: u64) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let replication = format!(
            "role:master\r\nconnected_slaves:0\r\nmaster_replid:{id:040x}\r\n\
             master_replid2:{predecessor:040x}\r\nmaster_repl_offset:0\r\n\
             repl_backlog_active:{}\r\n",
            u8::from(predecessor > 0)
        );
        let stats = "evicted_keys:0\r\n".to_owned();
        let commands = "cmdstat_info:calls=1,usec=0\r\n".to_owned();
        Self { id, started: Instant::now(), flushes: 0, replication, stats, commands }
    }

    pub(crate) fn report(&self, sections: &[Vec<u8>]) -> String {
        if sections.is_empty() {
            return [&b"server"[..], b"stats", b"replication"]
                .map(|name| self.section(name))
                .concat();
        }
        sections.iter().map(|name| self.section(name)).collect()
    }

    fn section(&self, name: &[u8]) -> String {
        match &name.to_ascii_lowercase()[..] {
            b"server" => {
                let uptime = self.started.elapsed().as_secs();
                // Real ids are random, so any part of one tells processes apart.
                let id = format!("{:08x}", self.id as u32).repeat(5);
                format!("run_id:{id}\r\nuptime_in_seconds:{uptime}\r\n")
            }
            b"stats" => self.stats.clone(),
            b"commandstats" if self.flushes > 0 => {
                format!("cmdstat_flushall:calls={},usec=0\r\n{}", self.flushes, self.commands)
            }
            b"commandstats" => self.commands.clone(),
            b"replication" => self.replication.clone(),
            _ => String::new(),
        }
    }
}
