//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^x]` and backslash escapes.
//!
//! Matching never recurses and spends from a budget, so no pattern can hold a thread for long.

use std::cell::Cell;

/// Steps that a pattern may take however little text it is shown: some milliseconds of work.
const BASE_STEPS: usize = 2_000_000;
/// Further steps for each byte of text. Ordinary patterns take one or two.
const STEPS_PER_BYTE: usize = 64;
/// Redis gives up, without a match, on a pattern with more runs of stars.
const MAX_STARS: usize = 1000;
/// Comparing the prefix spends no steps, so it has to be short.
const LONGEST_PLAIN: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("ERR pattern takes too much work to match")]
pub struct PatternTooCostly;

pub struct Pattern<'a> {
    /// Its first bytes, which stand for themselves, and the rest.
    prefix: &'a [u8],
    rest: &'a [u8],
    /// The next such bytes, if only `*` and `?` come between.
    infix: &'a [u8],
    steps_left: Cell<usize>,
}

impl<'a> Pattern<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let (prefix, rest) = split_plain(text);
        let is_wild = |byte: &&u8| matches!(byte, b'*' | b'?');
        let wild = rest.iter().take(LONGEST_PLAIN).take_while(is_wild);
        Self {
            prefix,
            rest,
            infix: split_plain(&rest[wild.count()..]).0,
            steps_left: Cell::new(BASE_STEPS),
        }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &'a [u8] {
        self.prefix
    }

    /// A quick test that every match passes, and that most other subjects fail.
    #[inline]
    pub fn may_match(&self, subject: &[u8]) -> bool {
        subject.len() >= self.prefix.len() + self.infix.len()
            && self.prefix.iter().zip(subject).all(|(a, b)| a == b)
            && self.may_have_infix(&subject[self.prefix.len()..])
    }

    /// Looks only for its first and last bytes, and does not branch on what it finds.
    #[inline]
    fn may_have_infix(&self, subject: &[u8]) -> bool {
        let (Some(first), Some(last)) = (self.infix.first(), self.infix.last()) else {
            return true;
        };
        let ends = subject.iter().zip(&subject[self.infix.len() - 1..]);
        ends.fold(false, |found, (a, b)| found | (a == first) & (b == last))
    }

    #[inline]
    pub fn matches(&self, subject: &[u8]) -> Result<bool, PatternTooCostly> {
        match self.rest {
            _ if !self.may_match(subject) => Ok(false),
            b"*" => Ok(true),
            rest if subject.is_empty() => Ok(rest.is_empty()),
            _ => self.rest_matches(&subject[self.prefix.len()..]),
        }
    }

    fn rest_matches(&self, subject: &[u8]) -> Result<bool, PatternTooCostly> {
        let pattern = self.rest;
        self.steps_left
            .update(|steps| steps + subject.len() * STEPS_PER_BYTE);
        let mut at = 0;
        let mut matched = 0;
        let mut stars = 0;
        // Where to try again if the latest star has to take one more byte.
        let mut retry = None;
        loop {
            if pattern.get(at) == Some(&b'*') {
                let run = pattern[at..]
                    .iter()
                    .take_while(|&&byte| byte == b'*')
                    .count();
                self.spend(run)?;
                at += run;
                stars += 1;
                if at == pattern.len() || stars > MAX_STARS {
                    return Ok(at == pattern.len());
                }
                retry = Some((at, matched));
            }
            let Some(&byte) = subject.get(matched) else {
                return Ok(at == pattern.len());
            };
            let (accepted, width) = match_byte(&pattern[at..], byte);
            self.spend(width)?;
            if accepted {
                at += width;
                matched += 1;
            } else if let Some((after_star, taken)) = &mut retry {
                *taken += 1;
                at = *after_star;
                matched = *taken;
            } else {
                return Ok(false);
            }
        }
    }

    fn spend(&self, steps: usize) -> Result<(), PatternTooCostly> {
        let left = self
            .steps_left
            .get()
            .checked_sub(steps)
            .ok_or(PatternTooCostly)?;
        self.steps_left.set(left);
        Ok(())
    }
}

/// Cuts off the first bytes, as far as they stand for themselves.
fn split_plain(pattern: &[u8]) -> (&[u8], &[u8]) {
    let is_plain = |byte: &&u8| !matches!(byte, b'*' | b'?' | b'[' | b'\\');
    let plain = pattern.iter().take(LONGEST_PLAIN).take_while(is_plain);
    pattern.split_at(plain.count())
}

/// Whether the first element of `pattern` accepts `byte`, and that element's length.
fn match_byte(pattern: &[u8], byte: u8) -> (bool, usize) {
    match pattern {
        [] => (false, 1),
        [b'?', ..] => (true, 1),
        [b'[', b'^', class @ ..] => {
            let (found, rest) = match_class(class, byte);
            (!found, pattern.len() - rest)
        }
        [b'[', class @ ..] => {
            let (found, rest) = match_class(class, byte);
            (found, pattern.len() - rest)
        }
        [b'\\', literal, ..] => (*literal == byte, 2),
        [literal, ..] => (*literal == byte, 1),
    }
}

/// Whether the class holds `byte`, and how much of the pattern follows the class.
fn match_class(mut class: &[u8], byte: u8) -> (bool, usize) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (found, 0),
            [b'\\', literal, rest @ ..] => (literal, literal, rest),
            [b']', rest @ ..] => return (found, rest.len()),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [literal, rest @ ..] => (literal, literal, rest),
        };
        found |= (low..=high).contains(&&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_classes_and_escapes_match() {
        for (pattern, subject, expected) in [
            ("h?llo", "hello", true),
            ("h*l*o", "helicoptero", true),
            ("h*l*o", "hellos", false),
            ("h[ae]llo", "hillo", false),
            ("h[^e]llo", "hallo", true),
            ("h[b-a]llo", "hallo", true),
            ("a\\*", "ab", false),
            ("a**", "a", true),
            ("[abc", "b", true),
        ] {
            let found = Pattern::new(pattern.as_bytes()).matches(subject.as_bytes());
            assert_eq!(found, Ok(expected), "{pattern} on {subject}");
        }
    }

    #[test]
    fn the_quick_test_passes_every_match() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |letters: &[u8]| -> Vec<u8> {
            (0..rng.usize(1..8))
                .map(|_| letters[rng.usize(..letters.len())])
                .collect()
        };
        let mut matches = 0;
        for _ in 0..50_000 {
            let (text, subject) = (draw(b"aabb***?[]\\"), draw(b"aaabbb*"));
            let quick = Pattern::new(&text);
            let plain = Pattern {
                rest: &text,
                ..Pattern::new(b"")
            };
            let expected = plain.rest_matches(&subject);
            assert_eq!(quick.matches(&subject), expected);
            matches += usize::from(expected == Ok(true));
        }
        assert!(matches > 1000);
    }

    #[test]
    fn quadratic_work_is_refused() {
        let pattern = format!("*{}b", "a".repeat(10_000));
        let found = Pattern::new(pattern.as_bytes()).matches(&[b'a'; 100_000]);
        assert_eq!(found, Err(PatternTooCostly));
    }
}
