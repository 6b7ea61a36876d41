//! A URL's query, split off by hand because a list of Sentinels is not a standard URL.

use url::form_urlencoded::{Serializer, parse};

pub(crate) fn get(url: &str, name: &str) -> Option<String> {
    let (_, query, _) = split(url);
    parse(query).find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.into())
}

/// Returns `url` with the parameter added or replaced.
pub(crate) fn set(url: &str, name: &str, value: &str) -> String {
    let (address, query, fragment) = split(url);
    let others = parse(query).filter(|(key, _)| !key.eq_ignore_ascii_case(name));
    let query =
        Serializer::new(String::new()).extend_pairs(others).append_pair(name, value).finish();
    format!("{address}?{query}{fragment}")
}

fn split(url: &str) -> (&str, &[u8], &str) {
    let url = url.trim();
    let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    (address, query.as_bytes(), fragment)
}
