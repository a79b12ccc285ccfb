//! What `SCAN` and its kin have in common.

use super::prelude::*;
use crate::text::Pattern;
use crate::types::View;

pub const NANOSECONDS_PER_NAME: usize = 30;
/// A pattern this long can take a while on a single name.
pub const NANOSECONDS_PER_PATTERN_BYTE: usize = 1000;

pub struct ScanOptions<'a> {
    pattern: &'a [u8],
    pub count: usize,
    pub type_name: Option<&'a [u8]>,
    pub omits_values: bool,
}

/// Names, each of which may have a value beside it.
pub type Page = Vec<(Vec<u8>, Option<Vec<u8>>)>;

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

    /// Writes the part of a page whose names match.
    pub fn answer(&self, call: &mut Call, cursor: u64, page: Page) -> Outcome {
        let is_filtered = self.pattern != b"*";
        let nanoseconds =
            self.pattern.len() * NANOSECONDS_PER_PATTERN_BYTE + page.len() * NANOSECONDS_PER_NAME;
        call.keys.compute(nanoseconds, || {
            let pattern = Pattern::new(self.pattern);
            let mut words = Vec::with_capacity(2 * page.len());
            for (name, value) in page {
                if !is_filtered || pattern.matches(&name)? {
                    words.push(name);
                    words.extend(value);
                }
            }
            write_page(call.reply, cursor, &words);
            Ok(())
        })?
    }
}

pub fn parse_cursor(call: &mut Call) -> Outcome<u64> {
    Ok(String::from_utf8_lossy(call.word()?)
        .parse()
        .map_err(|_| "invalid cursor")?)
}

fn write_page(reply: &mut Reply, cursor: u64, words: &[Vec<u8>]) {
    reply.array(2);
    reply.bulk_number(cursor);
    reply.bulks(words);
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
        write_page(call.reply, 0, &[]);
        return Ok(());
    };
    let options = options?;
    let mut page = Page::new();
    let next = visit(value, cursor, &options, &mut page);
    options.answer(call, next, page)
}
