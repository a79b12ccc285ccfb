//! A user, and the rules that change one.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Access, Selector, Vocabulary};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(pub &'static str);

impl RuleError {
    pub const SYNTAX: Self = Self("Syntax error");
}

type PasswordHash = [u8; 32];

fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

fn parse_hash(digits: &[u8]) -> Result<PasswordHash, RuleError> {
    let mut hash = [0; 32];
    if digits.iter().any(u8::is_ascii_uppercase) || hex::decode_to_slice(digits, &mut hash).is_err()
    {
        return Err(RuleError(
            "The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters",
        ));
    }
    Ok(hash)
}

/// What rules are read against.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub vocabulary: &'a Vocabulary,
    /// `acl-pubsub-default`.
    pub has_all_channels: bool,
}

impl Defaults<'_> {
    fn selector(self) -> Selector {
        Selector::new(self.has_all_channels, self.vocabulary)
    }
}

#[derive(Clone)]
pub struct User {
    pub name: Vec<u8>,
    /// Tells it from an earlier user of the same name, whose clients must not get its rights.
    pub(super) serial: u64,
    pub is_enabled: bool,
    pub takes_any_password: bool,
    /// Only shown, since every payload is checked.
    skips_sanitizing: bool,
    passwords: Vec<PasswordHash>,
    /// The first is the user's own, and the others are those in parentheses.
    pub selectors: Vec<Selector>,
}

impl User {
    pub(super) fn new(name: &[u8], serial: u64, defaults: Defaults) -> Self {
        Self {
            name: name.into(),
            serial,
            is_enabled: false,
            takes_any_password: false,
            skips_sanitizing: false,
            passwords: Vec::new(),
            selectors: vec![defaults.selector()],
        }
    }

    /// Comparing hashes hides the password's length as well.
    pub fn accepts(&self, password: &[u8]) -> bool {
        let given = hash(password);
        self.is_enabled
            && (self.takes_any_password
                || self
                    .passwords
                    .iter()
                    .any(|known| known.ct_eq(&given).into()))
    }

    pub fn is_confined(&self) -> bool {
        !self.selectors.iter().any(Selector::allows_everything)
    }

    pub fn may_read(&self, key: &[u8]) -> bool {
        self.selectors
            .iter()
            .any(|selector| selector.allows_key(key, Access::READ))
    }

    pub fn may_listen_to(&self, channel: &[u8], is_pattern: bool) -> bool {
        self.selectors
            .iter()
            .any(|selector| selector.allows_channel(channel, is_pattern))
    }

    /// Makes this the one password. An empty one lets anybody in.
    pub(super) fn require_password(&mut self, password: &[u8]) {
        self.takes_any_password = password.is_empty();
        self.passwords.clear();
        if !password.is_empty() {
            self.passwords.push(hash(password));
        }
    }

    fn add_password(&mut self, password: PasswordHash) {
        self.takes_any_password = false;
        if !self.passwords.contains(&password) {
            self.passwords.push(password);
        }
    }

    fn remove_password(&mut self, password: PasswordHash) -> Result<(), RuleError> {
        let position = self.passwords.iter().position(|known| *known == password);
        self.passwords.remove(position.ok_or(RuleError(
            "The password you are trying to remove from the user does not exist",
        ))?);
        Ok(())
    }

    pub(super) fn apply(&mut self, rule: &[u8], defaults: Defaults) -> Result<(), RuleError> {
        match (&rule.to_ascii_lowercase()[..], rule) {
            (b"", _) => {}
            (b"on", _) => self.is_enabled = true,
            (b"off", _) => self.is_enabled = false,
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (word @ (b"nopass" | b"resetpass"), _) => {
                self.takes_any_password = word == b"nopass";
                self.passwords.clear();
            }
            (b"clearselectors", _) => self.selectors.truncate(1),
            (b"reset", _) => *self = Self::new(&self.name, self.serial, defaults),
            (_, [b'>', password @ ..]) => self.add_password(hash(password)),
            (_, [b'#', digits @ ..]) => self.add_password(parse_hash(digits)?),
            (_, [b'<', password @ ..]) => self.remove_password(hash(password))?,
            (_, [b'!', digits @ ..]) => self.remove_password(parse_hash(digits)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = defaults.selector();
                for rule in rules
                    .split(u8::is_ascii_whitespace)
                    .filter(|rule| !rule.is_empty())
                {
                    selector.apply(rule, defaults.vocabulary)?;
                }
                self.selectors.push(selector);
            }
            _ => self.selectors[0].apply(rule, defaults.vocabulary)?,
        }
        Ok(())
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![if self.is_enabled { "on" } else { "off" }];
        if self.takes_any_password {
            flags.push("nopass");
        }
        flags.push(if self.skips_sanitizing {
            "skip-sanitize-payload"
        } else {
            "sanitize-payload"
        });
        flags
    }

    pub fn password_digits(&self) -> impl ExactSizeIterator<Item = String> {
        self.passwords.iter().map(hex::encode)
    }

    /// The line that makes it anew.
    pub fn describe(&self) -> Vec<u8> {
        let mut words = vec![b"user".into(), self.name.clone()];
        words.extend(self.flags().into_iter().map(Vec::from));
        words.extend(
            self.password_digits()
                .map(|digits| format!("#{digits}").into()),
        );
        words.extend(self.selectors[0].describe());
        for selector in &self.selectors[1..] {
            words.push([b"(", &selector.describe().join(&b' ')[..], b")"].concat());
        }
        words.join(&b' ')
    }
}
