//! The `#!lua flags=...` line.

use super::error::ScriptError;
use crate::text::split_words;

bitflags::bitflags! {
    #[derive(Clone, Copy, Default)]
    pub struct ScriptFlags: u8 {
        /// The script has the line, so what it may do is known before it runs.
        const DECLARED = 1;
        const NO_WRITES = 2;
        const ALLOW_OOM = 4;
        const ALLOW_STALE = 8;
        const NO_CLUSTER = 16;
        const CROSS_SLOT = 32;
    }
}

impl ScriptFlags {
    const NAMES: [(&str, Self); 5] = [
        ("no-writes", Self::NO_WRITES),
        ("allow-oom", Self::ALLOW_OOM),
        ("allow-stale", Self::ALLOW_STALE),
        ("no-cluster", Self::NO_CLUSTER),
        ("allow-cross-slot-keys", Self::CROSS_SLOT),
    ];

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::NAMES
            .into_iter()
            .find(|(own, _)| own.as_bytes() == name)
            .map(|(_, flag)| flag)
    }

    pub fn names(self) -> Vec<&'static str> {
        Self::NAMES
            .into_iter()
            .filter(|&(_, flag)| self.contains(flag))
            .map(|(name, _)| name)
            .collect()
    }
}

/// The flags, and the code. The code keeps the line's end, so that line numbers stay right.
pub fn split(source: &[u8]) -> Result<(ScriptFlags, &[u8]), ScriptError> {
    let error = |what: &str, word: &[u8]| {
        ScriptError::new(format!("ERR {what}{}", String::from_utf8_lossy(word)))
    };
    if !source.starts_with(b"#!") {
        return Ok((ScriptFlags::empty(), source));
    }
    let (line, code) = source.split_at(
        memchr::memchr(b'\n', source).ok_or_else(|| error("Invalid script shebang", b""))?,
    );
    let words = split_words(line).map_err(|_| error("Invalid engine in script shebang", b""))?;
    if words[0] != b"#!lua" {
        return Err(error("Unexpected engine in script shebang: ", &words[0]));
    }
    let mut flags = ScriptFlags::DECLARED;
    for option in &words[1..] {
        let list = option
            .strip_prefix(b"flags=")
            .ok_or_else(|| error("Unknown lua shebang option: ", option))?;
        if list.is_empty() {
            continue;
        }
        for name in list.split(|&byte| byte == b',') {
            flags |= ScriptFlags::named(name)
                .ok_or_else(|| error("Unexpected flag in script shebang: ", name))?;
        }
    }
    Ok((flags, code))
}
