//! Words as typed in `redis-cli`, an inline command or `redis.conf`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits a line at spaces. Double quotes allow C escapes; single quotes allow only `\'`.
pub fn split_words(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    let mut rest = line.trim_ascii_start();
    while !rest.is_empty() {
        let ends_bare = |byte: &u8| byte.is_ascii_whitespace() || b"\"'".contains(byte);
        let bare = rest.iter().position(ends_bare).unwrap_or(rest.len());
        let mut word = rest[..bare].to_vec();
        rest = &rest[bare..];
        if let [quote @ (b'"' | b'\''), inside @ ..] = rest {
            rest = read_quoted(*quote, inside, &mut word)?;
        }
        words.push(word);
        rest = rest.trim_ascii_start();
    }
    Ok(words)
}

/// Appends the text up to the closing quote to `word`, and returns what follows it.
fn read_quoted<'a>(
    quote: u8,
    mut text: &'a [u8],
    word: &mut Vec<u8>,
) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let (Some(high), Some(low)) = (hex(high), hex(low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', escape, rest @ ..]) => (unescape(*escape), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                let ends_word = rest.first().is_none_or(u8::is_ascii_whitespace);
                return ends_word.then_some(rest).ok_or(UnbalancedQuotes);
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'a' => 0x07,
        b'b' => 0x08,
        other => other,
    }
}

/// `bytes` as one double-quoted word of printable ASCII, safe in a log or config file.
pub fn quoted(bytes: &[u8]) -> String {
    let mut text = Vec::with_capacity(bytes.len() + 2);
    push_quoted(&mut text, bytes);
    String::from_utf8(text).expect("it is ASCII")
}

/// The same at the end of a line.
pub fn push_quoted(line: &mut Vec<u8>, bytes: &[u8]) {
    let needs_escape = |byte: &u8| !matches!(byte, b' '..=b'~') || matches!(byte, b'"' | b'\\');
    line.push(b'"');
    let mut rest = bytes;
    while let Some(at) = rest.iter().position(needs_escape) {
        line.extend_from_slice(&rest[..at]);
        match rest[at] {
            0x07 => line.extend_from_slice(b"\\a"),
            0x08 => line.extend_from_slice(b"\\b"),
            byte => line.extend(byte.escape_ascii()),
        }
        rest = &rest[at + 1..];
    }
    line.extend_from_slice(rest);
    line.push(b'"');
}

static HIDES_USER_DATA: AtomicBool = AtomicBool::new(false);

pub fn hide_user_data(hides: bool) {
    HIDES_USER_DATA.store(hides, Relaxed);
}

/// Text for the log that may have users' data in it, unless `hide-user-data-from-log` forbids that.
pub fn for_log(text: String) -> String {
    if HIDES_USER_DATA.load(Relaxed) {
        "*redacted*".into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_group_and_escape() {
        let words = split_words(br#" set "a b\x41\n" 'it\'s' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"a bA\n", b"it's", b""]);
        assert_eq!(split_words(br#"get "a"b"#), Err(UnbalancedQuotes));
        assert_eq!(split_words(b"get 'a"), Err(UnbalancedQuotes));
    }

    #[test]
    fn every_byte_survives_quoting() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(split_words(quoted(&bytes).as_bytes()), Ok(vec![bytes]));
    }
}
