//! Just enough RESP3 to tell a server's replies and pushes apart.

/// The length of the frame that `bytes` starts with, once all of it is there.
pub(crate) fn length(bytes: &[u8]) -> Option<usize> {
    let (mut end, mut missing) = (0, 1);
    while missing > 0 {
        let rest = bytes.get(end..)?;
        let header = &rest[..rest.windows(2).position(|pair| pair == b"\r\n")?];
        let (kind, digits) = header.split_first()?;
        let size = || str::from_utf8(digits).ok()?.parse::<usize>().ok();
        end += header.len() + 2;
        missing -= 1;
        match kind {
            b'$' | b'=' | b'!' => end += size().map_or(0, |size| size + 2),
            b'*' | b'~' | b'>' => missing += size().unwrap_or(0),
            b'%' => missing += 2 * size()?,
            _ => {}
        }
    }
    (end <= bytes.len()).then_some(end)
}

pub(crate) fn is_push(frame: &[u8]) -> bool {
    frame.starts_with(b">")
}

pub(crate) fn is_message(frame: &[u8]) -> bool {
    frame.starts_with(b">3\r\n$7\r\nmessage\r\n")
}

#[cfg(test)]
mod tests {
    use super::length;

    #[test]
    fn a_frame_ends_exactly_at_its_last_byte() {
        let frame = b"*4\r\n$4\r\n\r\n>3\r\n%1\r\n+key\r\n*-1\r\n$-1\r\n_\r\n";
        for cut in 0..frame.len() {
            assert_eq!(length(&frame[..cut]), None);
        }
        assert_eq!(length(&[frame, &b":1\r\n"[..]].concat()), Some(frame.len()));
    }
}
