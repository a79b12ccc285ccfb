//! All users, and where they come from. A change replaces a user, so a reader sees all of it or none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::RwLock;

use super::selector::is_one_word;
use super::user::Defaults;
use super::{RuleError, User, Vocabulary};
use crate::config::{ChannelDefault, Config, file_lines};

pub const DEFAULT_USER: &[u8] = b"default";
const DEFAULT_RULES: [&str; 5] = ["on", "nopass", "~*", "&*", "+@all"];

#[derive(Debug, thiserror::Error)]
pub enum UserError {
    #[error("Usernames can't contain spaces or null characters")]
    Name,
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    Parenthesis(String),
    #[error("Error in ACL SETUSER modifier '{0}': {1}")]
    Rule(String, RuleError),
}

impl UserError {
    /// For a message that may reach the log. Any rule but a command's could be a mistyped password.
    fn without_secrets(&self) -> String {
        match self {
            Self::Rule(rule, cause) if rule.starts_with(['+', '-']) => {
                format!("Error in applying operation '{rule}': {cause}")
            }
            Self::Rule(_, cause) => cause.to_string(),
            Self::Parenthesis(_) => "Unmatched parenthesis in selector definition".into(),
            Self::Name => self.to_string(),
        }
    }
}

type ByName = BTreeMap<Vec<u8>, Arc<User>>;

pub struct Users {
    vocabulary: Vocabulary,
    by_name: RwLock<ByName>,
    last_serial: AtomicU64,
}

/// Joins the words of each selector into one rule.
fn join_selectors<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
) -> Result<Vec<Vec<u8>>, UserError> {
    let mut rules = Vec::new();
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while rule.starts_with(b"(") && !rule.ends_with(b")") {
            rule.push(b' ');
            rule.extend(
                words
                    .next()
                    .ok_or_else(|| UserError::Parenthesis(String::from_utf8_lossy(first).into()))?,
            );
        }
        rules.push(rule);
    }
    Ok(rules)
}

impl Users {
    pub fn new(vocabulary: Vocabulary, config: &Config) -> Result<Self, String> {
        let users = Self {
            vocabulary,
            by_name: RwLock::default(),
            last_serial: AtomicU64::new(0),
        };
        if config.has_acl_file() && !config.user_lines.is_empty() {
            return Err(
                "Users come from either `user` lines or `aclfile`. Remove one of the two".into(),
            );
        }
        if config.has_acl_file() {
            users.load_file(config)?;
            return Ok(users);
        }
        let mut by_name = ByName::new();
        for (place, words) in &config.user_lines {
            let user = users
                .made_anew(&words[0], words[1..].iter().map(Vec::as_slice), config)
                .map_err(|error| {
                    format!(
                        "{place}: Error in user declaration: {}",
                        error.without_secrets()
                    )
                })?;
            by_name.insert(user.name.clone(), user.into());
        }
        users.install(by_name, config);
        Ok(users)
    }

    fn defaults(&self, config: &Config) -> Defaults<'_> {
        Defaults {
            vocabulary: &self.vocabulary,
            has_all_channels: config.acl_pubsub_default == ChannelDefault::All,
        }
    }

    fn blank(&self, name: &[u8], config: &Config) -> User {
        let serial = self.find(name).map_or_else(
            || self.last_serial.fetch_add(1, Relaxed),
            |user| user.serial,
        );
        User::new(name, serial, self.defaults(config))
    }

    fn changed<'a>(
        &self,
        mut user: User,
        rules: impl Iterator<Item = &'a [u8]>,
        config: &Config,
    ) -> Result<User, UserError> {
        if user.name.is_empty() || !is_one_word(&user.name) {
            return Err(UserError::Name);
        }
        for rule in join_selectors(rules)? {
            user.apply(&rule, self.defaults(config))
                .map_err(|cause| UserError::Rule(String::from_utf8_lossy(&rule).into(), cause))?;
        }
        Ok(user)
    }

    fn made_anew<'a>(
        &self,
        name: &[u8],
        rules: impl Iterator<Item = &'a [u8]>,
        config: &Config,
    ) -> Result<User, UserError> {
        self.changed(self.blank(name, config), rules, config)
    }

    /// The user `default` of a configuration that does not mention it.
    fn implied_default(&self, config: &Config) -> User {
        let mut user = self
            .made_anew(
                DEFAULT_USER,
                DEFAULT_RULES.into_iter().map(str::as_bytes),
                config,
            )
            .expect("the rules are valid");
        user.require_password(&config.requirepass);
        user
    }

    /// A `nopass` in a file does not cancel `requirepass`, which would open the server unawares.
    fn install(&self, mut by_name: ByName, config: &Config) {
        let default = by_name
            .entry(DEFAULT_USER.into())
            .or_insert_with(|| self.implied_default(config).into());
        if default.takes_any_password {
            Arc::make_mut(default).require_password(&config.requirepass);
        }
        *self.by_name.write() = by_name;
    }

    /// Replaces all users with those of `aclfile`, or changes nothing.
    pub fn load_file(&self, config: &Config) -> Result<(), String> {
        let path = config.aclfile.display();
        let text = std::fs::read(&config.aclfile)
            .map_err(|error| format!("Error loading ACLs, opening file '{path}': {error}"))?;
        let mut by_name = ByName::new();
        for (number, line) in
            (1..).zip(file_lines(&text).map_err(|cause| format!("{path}: {cause}"))?)
        {
            let mut words = line
                .split(u8::is_ascii_whitespace)
                .filter(|word| !word.is_empty());
            let fault = match (words.next(), words.next()) {
                (None | Some([b'#', ..]), _) => continue,
                (Some(b"user"), Some(name)) if by_name.contains_key(name) => {
                    format!("Duplicate user '{}' found", String::from_utf8_lossy(name))
                }
                (Some(b"user"), Some(name)) => match self.made_anew(name, words, config) {
                    Ok(user) => {
                        by_name.insert(name.into(), user.into());
                        continue;
                    }
                    Err(error) => error.without_secrets(),
                },
                _ => "A line should start with user keyword followed by the username".into(),
            };
            return Err(format!(
                "{path}:{number}: {fault}. No user has been changed"
            ));
        }
        self.install(by_name, config);
        Ok(())
    }

    pub fn find(&self, name: &[u8]) -> Option<Arc<User>> {
        self.by_name.read().get(name).cloned()
    }

    pub fn default_user(&self) -> Arc<User> {
        self.find(DEFAULT_USER)
            .expect("the default user is never removed")
    }

    /// Whether a new client is logged in without a word.
    pub fn is_open(&self) -> bool {
        let user = self.default_user();
        user.is_enabled && user.takes_any_password
    }

    /// What has become of a user. One that has been deleted may do nothing.
    pub fn current(&self, user: &User) -> Arc<User> {
        match self.find(&user.name) {
            Some(current) if current.serial == user.serial => current,
            _ => Arc::new(User::new(
                &user.name,
                user.serial,
                Defaults {
                    vocabulary: &self.vocabulary,
                    has_all_channels: false,
                },
            )),
        }
    }

    pub fn list(&self) -> Vec<Arc<User>> {
        self.by_name.read().values().cloned().collect()
    }

    /// The `user` lines that a configuration needs to make these users.
    pub fn lines_for(&self, config: &Config) -> Vec<Vec<u8>> {
        let lines: Vec<_> = self.list().iter().map(|user| user.describe()).collect();
        if config.has_acl_file()
            || (config.user_lines.is_empty() && lines == [self.implied_default(config).describe()])
        {
            return Vec::new();
        }
        lines
    }

    /// Creates or changes a user, by all the rules or by none.
    pub fn set<'a>(
        &self,
        name: &[u8],
        rules: impl Iterator<Item = &'a [u8]>,
        config: &Config,
    ) -> Result<(), UserError> {
        let before = self
            .find(name)
            .map_or_else(|| self.blank(name, config), Arc::unwrap_or_clone);
        let user = self.changed(before, rules, config)?;
        self.by_name.write().insert(name.into(), user.into());
        Ok(())
    }

    pub fn require_password(&self, password: &[u8]) {
        if let Some(user) = self.by_name.write().get_mut(DEFAULT_USER) {
            Arc::make_mut(user).require_password(password);
        }
    }

    pub fn delete(&self, name: &[u8]) -> bool {
        name != DEFAULT_USER && self.by_name.write().remove(name).is_some()
    }
}
