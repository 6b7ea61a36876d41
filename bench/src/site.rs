//! The servers that a workload runs on.

use anyhow::{Context, Result};
use redbaton::Client;
use redbaton::blocking::Block;
use redis::InfoDict;
use rig::Server;

use crate::contender::Contender;

pub(crate) struct Site<'a> {
    pub(crate) url: String,
    /// For peers, which know only one server.
    pub(crate) peer_url: String,
    pub(crate) primaries: Vec<&'a Server>,
}

impl<'a> Site<'a> {
    pub(crate) fn single(server: &'a Server) -> Self {
        Self::at(server.url(), vec![server])
    }

    pub(crate) fn at(url: String, primaries: Vec<&'a Server>) -> Self {
        Self { peer_url: url.clone(), url, primaries }
    }

    pub(crate) fn url_for(&self, contender: Contender) -> &str {
        if contender.is_peer() { &self.peer_url } else { &self.url }
    }

    /// Empties the servers, so that no run pays for an earlier one, and readies the namespace.
    pub(crate) fn reset(&self, query: &str) -> Result<Client> {
        self.primaries.iter().for_each(|primary| primary.flush());
        Ok(Client::force_init(format!("{}{query}", self.url)).block()?)
    }

    /// The seconds that each primary has used so far.
    pub(crate) fn cpu(&self) -> Result<Vec<f64>> {
        let used = |primary: &&Server| {
            let info: InfoDict = primary.query(&["INFO", "cpu"]);
            let seconds = |field| info.get::<f64>(field).context("INFO shows no CPU time");
            Ok(seconds("used_cpu_user")? + seconds("used_cpu_sys")?)
        };
        self.primaries.iter().map(used).collect()
    }
}
