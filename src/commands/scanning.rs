//! What `SCAN` and its kin have in common.

use std::ops::Range;

use super::prelude::*;
use crate::text::Pattern;
use crate::types::View;

pub const NANOSECONDS_PER_NAME: usize = 30;
/// A pattern this long can take a while on a single name.
pub const NANOSECONDS_PER_PATTERN_BYTE: usize = 1000;
/// In bytes: room for a value that is packed, and so comes whole.
const USUAL_PAGE: usize = 4096;

pub struct ScanOptions<'a> {
    pattern: &'a [u8],
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    pub omits_values: bool,
}

/// The names that a scan has met, each of which may have a value beside it, already in RESP.
pub struct Page<'a> {
    pattern: Pattern<'a>,
    words: Reply,
    /// How many words there are, if every name matches. They then need no entries.
    all_words: Option<usize>,
    entries: Vec<Entry>,
}

/// Where a name lies in a page's words, and where they end after it and its value.
struct Entry {
    name: Range<usize>,
    end: usize,
    words: usize,
}

impl Page<'_> {
    #[inline]
    pub fn push(&mut self, name: &[u8]) {
        self.push_with(name, 1, |_| {});
    }

    #[inline]
    pub fn push_pair(&mut self, name: &[u8], write_value: impl FnOnce(&mut Reply)) {
        self.push_with(name, 2, write_value);
    }

    #[inline(always)]
    fn push_with(&mut self, name: &[u8], words: usize, write_value: impl FnOnce(&mut Reply)) {
        if let Some(all_words) = &mut self.all_words {
            *all_words += words;
            self.words.bulk(name);
            return write_value(&mut self.words);
        } else if !self.pattern.may_match(name) {
            return;
        }
        self.words.bulk(name);
        let name_end = self.words.len() - b"\r\n".len();
        write_value(&mut self.words);
        self.entries.push(Entry {
            name: name_end - name.len()..name_end,
            end: self.words.len(),
            words,
        });
    }

    /// Writes the entries whose names match.
    fn write(mut self, cursor: u64, reply: &mut Reply) -> Outcome {
        let bytes = self.words.flatten();
        if let Some(words) = self.all_words {
            write_head(reply, cursor, words);
            reply.raw(bytes);
            return Ok(());
        }
        let mut kept: Vec<Range<usize>> = Vec::new();
        let mut words = 0;
        let mut start = 0;
        for entry in self.entries {
            if self.pattern.matches(&bytes[entry.name])? {
                words += entry.words;
                match kept.last_mut() {
                    Some(last) if last.end == start => last.end = entry.end,
                    _ => kept.push(start..entry.end),
                }
            }
            start = entry.end;
        }
        write_head(reply, cursor, words);
        kept.into_iter().for_each(|range| reply.raw(&bytes[range]));
        Ok(())
    }
}

impl<'a> ScanOptions<'a> {
    pub fn parse(call: &mut Call<'a, '_>) -> Outcome<Self> {
        let mut options = Self {
            pattern: b"*",
            count: 10,
            type_name: None,
            omits_values: false,
        };
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"MATCH" => options.pattern = call.word()?,
                b"COUNT" => {
                    let count = call.integer()?;
                    ensure(count > 0, CommandError::Syntax)?;
                    options.count = count as usize;
                }
                b"TYPE" if call.command.name == "scan" => options.type_name = Some(call.word()?),
                b"NOVALUES" => {
                    ensure(
                        call.command.name == "hscan",
                        "NOVALUES option can only be used in HSCAN",
                    )?;
                    options.omits_values = true;
                }
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        Ok(options)
    }

    pub fn page(&self) -> Page<'a> {
        Page {
            pattern: Pattern::new(self.pattern),
            words: Reply::with_capacity(USUAL_PAGE),
            all_words: (self.pattern == b"*").then_some(0),
            entries: Vec::new(),
        }
    }

    pub fn answer(&self, call: &mut Call, cursor: u64, page: Page) -> Outcome {
        let nanoseconds = self.pattern.len() * NANOSECONDS_PER_PATTERN_BYTE
            + page.entries.len() * NANOSECONDS_PER_NAME;
        call.keys
            .compute(nanoseconds, || page.write(cursor, call.reply))?
    }
}

pub fn parse_cursor(call: &mut Call) -> Outcome<u64> {
    Ok(String::from_utf8_lossy(call.word()?)
        .parse()
        .map_err(|_| "invalid cursor")?)
}

fn write_head(reply: &mut Reply, cursor: u64, words: usize) {
    reply.array(2);
    reply.bulk_number(cursor);
    reply.array(words);
}

/// Answers `key cursor [option ...]`. `visit` fills a page from a cursor on, and returns the next.
pub fn scan_value<T: Typed>(
    call: &mut Call,
    visit: impl FnOnce(View<T::Large>, u64, &ScanOptions, &mut Page) -> u64,
) -> Outcome {
    let key = call.key()?;
    let cursor = parse_cursor(call)?;
    let options = ScanOptions::parse(call);
    let Some(value) = call.keys.get::<T>(key)? else {
        write_head(call.reply, 0, 0);
        return Ok(());
    };
    let options = options?;
    let mut page = options.page();
    let next = visit(value, cursor, &options, &mut page);
    options.answer(call, next, page)
}
