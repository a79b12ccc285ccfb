//! One set of rights. A request has to fit a single selector as a whole.

use super::commands::AllowedCommands;
use super::{RuleError, Vocabulary};
use crate::text::Pattern;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

#[derive(Clone)]
pub struct Selector {
    pub commands: AllowedCommands,
    has_all_keys: bool,
    keys: Vec<(Vec<u8>, Access)>,
    has_all_channels: bool,
    channels: Vec<Vec<u8>>,
}

const AFTER_ALL_KEYS: RuleError = RuleError(
    "Adding a pattern after the * pattern (or the 'allkeys' flag) is not valid and does not have any effect. Try \
     'resetkeys' to start with an empty list of patterns",
);
const AFTER_ALL_CHANNELS: RuleError = RuleError(
    "Adding a pattern after the * pattern (or the 'allchannels' flag) is not valid and does not have any effect. Try \
     'resetchannels' to start with an empty list of channels",
);

/// Such a word can stand in a line of the ACL file.
pub fn is_one_word(word: &[u8]) -> bool {
    !word.iter().any(|byte| b"\0\t\n\x0b\x0c\r ".contains(byte))
}

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    Pattern::new(pattern).matches(name) == Ok(true)
}

impl Selector {
    pub fn new(has_all_channels: bool, vocabulary: &Vocabulary) -> Self {
        Self {
            commands: AllowedCommands::all_or_none(false, vocabulary),
            has_all_keys: false,
            keys: Vec::new(),
            has_all_channels,
            channels: Vec::new(),
        }
    }

    pub fn allows_everything(&self) -> bool {
        self.has_all_keys && self.has_all_channels && self.commands.is_all()
    }

    pub fn allows_key(&self, name: &[u8], needed: Access) -> bool {
        self.has_all_keys
            || self
                .keys
                .iter()
                .any(|(pattern, access)| access.contains(needed) && matches(pattern, name))
    }

    pub fn reads_all_keys(&self) -> bool {
        self.has_all_keys
            || self
                .keys
                .iter()
                .any(|(pattern, access)| pattern == b"*" && access.contains(Access::READ))
    }

    /// A pattern to subscribe to has to be one of the selector's own.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.has_all_channels
            || self.channels.iter().any(|own| {
                if is_pattern {
                    own == name
                } else {
                    matches(own, name)
                }
            })
    }

    pub fn apply(&mut self, rule: &[u8], vocabulary: &Vocabulary) -> Result<(), RuleError> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (word @ (b"allkeys" | b"~*" | b"resetkeys"), _) => {
                self.has_all_keys = word != b"resetkeys";
                self.keys.clear();
            }
            (word @ (b"allchannels" | b"&*" | b"resetchannels"), _) => {
                self.has_all_channels = word != b"resetchannels";
                self.channels.clear();
            }
            (b"allcommands" | b"+@all", _) => {
                self.commands = AllowedCommands::all_or_none(true, vocabulary)
            }
            (b"nocommands" | b"-@all", _) => {
                self.commands = AllowedCommands::all_or_none(false, vocabulary)
            }
            (_, [b'~' | b'%', ..]) if self.has_all_keys => return Err(AFTER_ALL_KEYS),
            (_, [b'~', pattern @ ..]) => self.add_keys(pattern, Access::all())?,
            (_, [b'%', rest @ ..]) => {
                let mut parts = rest.splitn(2, |&byte| byte == b'~');
                let access = match &parts.next().unwrap_or_default().to_ascii_uppercase()[..] {
                    b"R" => Access::READ,
                    b"W" => Access::WRITE,
                    b"RW" | b"WR" => Access::all(),
                    _ => return Err(RuleError::SYNTAX),
                };
                self.add_keys(parts.next().unwrap_or_default(), access)?;
            }
            (_, [b'&', ..]) if self.has_all_channels => return Err(AFTER_ALL_CHANNELS),
            (_, [b'&', pattern @ ..]) if is_one_word(pattern) => {
                if !self.channels.iter().any(|own| own == pattern) {
                    self.channels.push(pattern.into());
                }
            }
            (_, [sign @ (b'+' | b'-'), name @ ..]) if is_one_word(name) => {
                self.commands.apply(*sign == b'+', name, vocabulary)?
            }
            _ => return Err(RuleError::SYNTAX),
        }
        Ok(())
    }

    fn add_keys(&mut self, pattern: &[u8], access: Access) -> Result<(), RuleError> {
        if !is_one_word(pattern) {
            return Err(RuleError::SYNTAX);
        }
        match self.keys.iter_mut().find(|(own, _)| own == pattern) {
            Some((_, own)) => *own |= access,
            None => self.keys.push((pattern.into(), access)),
        }
        // Written out and read again, `~*` would refuse any pattern that follows it.
        if self.keys.contains(&(b"*".into(), Access::all())) {
            self.has_all_keys = true;
            self.keys.clear();
        }
        Ok(())
    }

    pub fn key_rules(&self) -> Vec<Vec<u8>> {
        if self.has_all_keys {
            return vec![b"~*".into()];
        }
        let rule = |(pattern, access): &(Vec<u8>, Access)| {
            let prefix = match *access {
                Access::READ => "%R~",
                Access::WRITE => "%W~",
                _ => "~",
            };
            [prefix.as_bytes(), pattern].concat()
        };
        self.keys.iter().map(rule).collect()
    }

    pub fn channel_rules(&self) -> Vec<Vec<u8>> {
        if self.has_all_channels {
            return vec![b"&*".into()];
        }
        self.channels
            .iter()
            .map(|pattern| [b"&", &pattern[..]].concat())
            .collect()
    }

    /// The rules that make it anew.
    pub fn describe(&self) -> Vec<Vec<u8>> {
        let mut rules = self.key_rules();
        if !self.has_all_channels {
            rules.push(b"resetchannels".into());
        }
        rules.extend(self.channel_rules());
        rules.extend(self.commands.describe());
        rules
    }
}
