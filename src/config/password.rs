//! The passwords of the one user, `default`.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Config, Invalid};

pub type PasswordHash = [u8; 32];

fn hash(password: &[u8]) -> PasswordHash {
    Sha256::digest(password).into()
}

fn parse_hash(digits: &[u8]) -> Result<PasswordHash, Invalid> {
    let mut hash = [0; 32];
    hex::decode_to_slice(digits, &mut hash)
        .map_err(|_| "a password's hash must be 64 hexadecimal digits")?;
    Ok(hash)
}

/// The passwords that a `user` line leaves `default` with, or none for `nopass`. That is the one
/// user that needs no access control, as long as it may do everything.
pub(super) fn parse_user(rules: &[Vec<u8>]) -> Result<Vec<PasswordHash>, Invalid> {
    const UNSUPPORTED: &str = "access control lists are not supported; use requirepass";
    let has = |rule: &str| rules.iter().any(|given| given == rule.as_bytes());
    if rules.first().is_none_or(|name| name != b"default")
        || !["on", "~*", "+@all"].into_iter().all(has)
    {
        return Err(UNSUPPORTED.into());
    }
    let mut hashes = Vec::new();
    let mut is_open = false;
    for rule in &rules[1..] {
        match &rule[..] {
            [b'#', digits @ ..] => hashes.push(parse_hash(digits)?),
            [b'>', password @ ..] => hashes.push(hash(password)),
            b"nopass" | b"resetpass" => {
                hashes.clear();
                is_open = rule == b"nopass";
            }
            b"on" | b"sanitize-payload" | b"skip-sanitize-payload" | b"~*" | b"&*" | b"+@all" => {}
            _ => return Err(UNSUPPORTED.into()),
        }
    }
    if hashes.is_empty() && !is_open {
        return Err("the user has neither a password nor nopass, so nobody could log in".into());
    }
    Ok(hashes)
}

impl Config {
    /// Those of the `user` line, which wins over `requirepass` until that is next set.
    fn password_hashes(&self) -> Vec<PasswordHash> {
        match &self.user_passwords {
            Some(hashes) => hashes.clone(),
            None if self.requirepass.is_empty() => Vec::new(),
            None => vec![hash(&self.requirepass)],
        }
    }

    #[inline]
    pub fn has_password(&self) -> bool {
        self.user_passwords.is_some() || !self.requirepass.is_empty()
    }

    /// Comparing hashes hides the password's length as well.
    pub fn accepts_password(&self, password: &[u8]) -> bool {
        let given = hash(password);
        !self.has_password()
            || self
                .password_hashes()
                .iter()
                .any(|known| known.ct_eq(&given).into())
    }

    /// A `user` line that gives the passwords now in force.
    pub(super) fn user_line(&self) -> Vec<u8> {
        let hashes: Vec<_> = self
            .password_hashes()
            .iter()
            .map(|hash| format!("#{}", hex::encode(hash)))
            .collect();
        let passwords = if hashes.is_empty() {
            "nopass".into()
        } else {
            hashes.join(" ")
        };
        format!("user default on {passwords} ~* &* +@all").into()
    }
}
