//! Reading a command's arguments, with Redis's errors.

use super::call::Call;
use super::error::{CommandError, Outcome, ensure};
use crate::keyspace::Key;
use crate::resp::Args;
use crate::text::{parse_double, parse_integer};

const LONGEST_KEYWORD: usize = 20;

/// A word in capitals, to match on. One too long to be a keyword is empty.
pub struct Keyword {
    letters: [u8; LONGEST_KEYWORD],
    len: usize,
}

impl Keyword {
    #[inline]
    pub fn new(word: &[u8]) -> Self {
        let mut letters = [0; LONGEST_KEYWORD];
        for (letter, byte) in letters.iter_mut().zip(word) {
            *letter = byte.to_ascii_uppercase();
        }
        Self {
            letters,
            len: if word.len() <= LONGEST_KEYWORD {
                word.len()
            } else {
                0
            },
        }
    }
}

impl std::ops::Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.letters[..self.len]
    }
}

#[inline]
pub fn integer(word: &[u8]) -> Outcome<i64> {
    if let Some(number) = parse_integer(word) {
        Ok(number)
    } else {
        Err(CommandError::NotInteger.into())
    }
}

#[inline]
pub fn double(word: &[u8]) -> Outcome<f64> {
    if let Some(number) = parse_double(word) {
        Ok(number)
    } else {
        Err(CommandError::NotFloat.into())
    }
}

/// Out of line, since most handlers are given their key's hash.
#[inline(never)]
fn hashed(name: &[u8]) -> Key<'_> {
    Key::new(name)
}

impl<'a> Call<'a, '_> {
    #[inline(always)]
    pub fn word(&mut self) -> Outcome<&'a [u8]> {
        if let Some(word) = self.args.next() {
            Ok(word)
        } else {
            Err(CommandError::Syntax.into())
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Outcome<Key<'a>> {
        let name = self.word()?;
        Ok(match self.hash {
            Some(hash) if self.args.len() + 2 == self.request.len() => Key { name, hash },
            _ => hashed(name),
        })
    }

    #[inline]
    pub fn integer(&mut self) -> Outcome<i64> {
        integer(self.word()?)
    }

    /// An integer whose negative is one too.
    pub fn negatable_integer(&mut self) -> Outcome<i64> {
        let number = self.integer()?;
        ensure(
            number != i64::MIN,
            "value is out of range, value must between -9223372036854775807 and 9223372036854775807",
        )?;
        Ok(number)
    }

    /// An integer from `least` up. Anything else gets the given error.
    pub fn at_least(&mut self, least: usize, error: &'static str) -> Outcome<usize> {
        match parse_integer(self.word()?).map(usize::try_from) {
            Some(Ok(number)) if number >= least => Ok(number),
            _ => Err(error.into()),
        }
    }

    /// A count from 1 up that fits a C `int`. Anything else gets the given error.
    pub fn small_count(&mut self, error: &'static str) -> Outcome<usize> {
        let count = self.at_least(1, error)?;
        ensure(i32::try_from(count).is_ok(), error)?;
        Ok(count)
    }

    /// Takes `numkeys key [key ...]`.
    pub fn counted_names(&mut self) -> Outcome<Args<'a>> {
        let count = self.at_least(1, "numkeys should be greater than 0")?;
        ensure(
            count <= self.args.len(),
            "Number of keys can't be greater than number of args",
        )?;
        let names = self.args.first(count);
        self.args = self.args.after(count);
        Ok(names)
    }

    /// The count that may end a command that pops.
    pub fn optional_count(&mut self) -> Outcome<Option<usize>> {
        if self.args.is_empty() {
            return Ok(None);
        }
        self.at_least(0, "value is out of range, must be positive")
            .map(Some)
    }

    #[inline]
    pub fn keyword(&mut self) -> Option<Keyword> {
        self.args.next().map(Keyword::new)
    }

    /// Takes the next argument if it is this keyword.
    #[inline]
    pub fn accept(&mut self, keyword: &str) -> bool {
        let is_next = self
            .args
            .get(0)
            .is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()));
        if is_next {
            self.args.next();
        }
        is_next
    }

    #[inline]
    pub fn end(&self) -> Outcome {
        if self.args.is_empty() {
            Ok(())
        } else {
            Err(CommandError::Syntax.into())
        }
    }

    #[inline]
    pub fn arity_error(&self) -> CommandError {
        CommandError::Arity(self.command.name)
    }

    /// An argument that names a database.
    pub fn database(&self, word: &[u8]) -> Outcome<usize> {
        let number = i32::try_from(integer(word)?)
            .map_err(|_| "value is out of range, value must between -2147483648 and 2147483647")?;
        match u32::try_from(number) {
            Ok(1..) if self.client.is_in_cluster() => {
                Err(format!("{} is not allowed in cluster mode", self.command.title()).into())
            }
            Ok(number) if number < self.client.config.databases => Ok(number as usize),
            _ => Err("DB index is out of range".into()),
        }
    }
}
