//! The file of results: one line of JSON for each, written as soon as it is measured.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::comparison::Entry;
use crate::job::send;
use crate::table::Table;
use crate::target::Verdict;

#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    Conditions(String),
    WarmUp { after: String, rates: Vec<f64> },
    Comparison { table: String, row: String, entries: Vec<Entry> },
    Times { table: String, row: String, seconds: Vec<f64> },
    Target(Verdict),
}

impl Record {
    pub(crate) fn times(table: &Table, row: &str, seconds: &[f64]) -> Self {
        Self::Times { table: table.title.into(), row: row.into(), seconds: seconds.into() }
    }
}

pub(crate) struct Results(Option<File>);

impl Results {
    pub(crate) fn create(path: Option<&Path>) -> Result<Self> {
        let create = |path| File::create(path).with_context(|| format!("cannot create {path:?}"));
        path.map(create).transpose().map(Self)
    }

    pub(crate) fn save(&self, record: &Record) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |file| send(file, record))
    }
}

pub(crate) fn load(path: &Path) -> Result<Vec<Record>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    let records: Result<_, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
    records.with_context(|| format!("{path:?} was not written by --out"))
}
