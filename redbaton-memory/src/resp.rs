//! The little of RESP3 that a server needs.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

pub(crate) enum Reply {
    Null,
    Integer(i64),
    Text(Vec<u8>),
    Error(String),
    Array(Vec<Reply>),
    Push(Vec<Reply>),
}

impl Reply {
    pub(crate) fn text(text: impl AsRef<[u8]>) -> Self {
        Self::Text(text.as_ref().to_vec())
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Integer(count as i64)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let list = |tag: char, items: &[Reply]| {
            let head = format!("{tag}{}\r\n", items.len()).into_bytes();
            std::iter::once(head).chain(items.iter().map(Self::encode)).collect::<Vec<_>>().concat()
        };
        match self {
            Self::Null => b"_\r\n".to_vec(),
            Self::Integer(number) => format!(":{number}\r\n").into_bytes(),
            Self::Text(text) => [format!("${}\r\n", text.len()).as_bytes(), text, b"\r\n"].concat(),
            Self::Error(text) => format!("-{}\r\n", text.replace(['\r', '\n'], " ")).into_bytes(),
            Self::Array(items) => list('*', items),
            Self::Push(items) => list('>', items),
        }
    }
}

pub(crate) async fn read_command(
    reader: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    for _ in 0..read_length(reader, '*').await? {
        let length = read_length(reader, '$').await?;
        let mut word = vec![0; length + 2];
        reader.read_exact(&mut word).await?;
        word.truncate(length);
        words.push(word);
    }
    Ok(words)
}

async fn read_length(reader: &mut (impl AsyncBufRead + Unpin), tag: char) -> io::Result<usize> {
    let mut line = String::new();
    reader.read_line(&mut line).await?;
    let length = line.strip_prefix(tag).and_then(|digits| digits.trim_end().parse().ok());
    length.ok_or_else(|| io::ErrorKind::InvalidData.into())
}
