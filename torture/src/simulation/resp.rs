//! Encoded replies, and how servers name each other in them.

use std::fmt::Display;

/// Every simulated server is on this host, and its index is its port.
pub(super) const HOST: &str = "sim";

pub(super) type Reply = Vec<u8>;

pub(super) fn text(text: impl Display) -> Reply {
    let text = text.to_string();
    format!("${}\r\n{text}\r\n", text.len()).into()
}

pub(super) fn number(number: impl Display) -> Reply {
    format!(":{number}\r\n").into()
}

pub(super) fn error(text: impl Display) -> Reply {
    format!("-{text}\r\n").into()
}

pub(super) fn list(items: impl IntoIterator<Item = Reply>) -> Reply {
    let items: Vec<_> = items.into_iter().collect();
    [format!("*{}\r\n", items.len()).into(), items.concat()].concat()
}

pub(super) fn fields(pairs: &[(&str, &dyn Display)]) -> Reply {
    list(pairs.iter().flat_map(|(name, value)| [text(name), text(value)]))
}

pub(super) fn hello(mode: &str) -> Reply {
    fields(&[("mode", &mode), ("version", &"7.0.0")])
}
