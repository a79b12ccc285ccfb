//! Questions across many bitmaps: expressions, histograms and funnels.

use std::ops::Range;

use super::ids::OffsetPage;
use super::sources::{self, after_counted, key_after};
use crate::commands::prelude::*;
use crate::dispatch::call::rebuild;
use crate::types::string::{Expression, Funnel, Measure, Query, Str};

pub const ROWS: &[Row] = rows! {
    "bitquery" -4 [READONLY] [counted(2, rights!(RO ACCESS)), found(by_keys, rights!(RO ACCESS))] bitquery,
        "expression numkeys key [key ...] [BY numkeys key [key ...] | SCAN cursor count]"
        "Tallybit only. Counts the bits for which an expression holds: all of them, or those in each `BY` key. `SCAN` lists them.";
    "bitquerystore" -5 [WRITE DENYOOM] [REPLACE, counted(3, rights!(RO ACCESS))] bitquerystore,
        "destination expression numkeys key [key ...]"
        "Tallybit only. Stores the bits for which an expression holds, and counts them.";
    "bithist" -4 [READONLY] [counted(2, rights!(RO ACCESS)), found(filter_key, rights!(RO ACCESS))] bithist,
        "<COUNT | STREAK | FIRST | LAST> numkeys key [key ...] [FILTER key]"
        "Tallybit only. Counts users by how many keys they are in, by their longest streak, or by their first or last key.";
    "bitfunnel" -5 [READONLY] [counted(3, rights!(RO ACCESS))] bitfunnel,
        "steps window numkeys key [key ...] [SAMEPERIOD]"
        "Tallybit only. Counts the users who reach each step, in order and within a window of periods.";
};

/// How many times longer a history takes to follow than to combine.
const HISTORY_COST: usize = 8;

fn by_keys(request: Args) -> Range<usize> {
    let keyword = after_counted(request, 2);
    match request.get(keyword) {
        Some(word) if word.eq_ignore_ascii_case(b"BY") => {
            keyword + 2..after_counted(request, keyword + 1)
        }
        _ => 0..0,
    }
}

fn filter_key(request: Args) -> Range<usize> {
    key_after(request, after_counted(request, 2), b"FILTER", |_| 0)
}

/// An expression with its keys.
struct Question<'a> {
    expression: Expression,
    names: Args<'a>,
}

impl<'a> Question<'a> {
    fn parse(call: &mut Call<'a, '_>) -> Outcome<Self> {
        let text = call.word()?;
        let names = call.counted_names()?;
        Ok(Self {
            expression: Expression::parse(text, names.len())?,
            names,
        })
    }

    /// The strings, and about how long the expression takes on them.
    fn fetch(&self, call: &mut Call) -> Outcome<(Vec<Str>, usize)> {
        let strings = sources::fetch(call, self.names)?;
        let passes = self.expression.operands().div_ceil(strings.len());
        let nanoseconds = sources::nanoseconds(&strings).saturating_mul(2 * passes);
        Ok((strings, nanoseconds))
    }

    fn into_query(self) -> Query {
        Query::new(self.expression, self.names.len())
    }
}

fn write_counts(reply: &mut Reply, counts: Vec<u64>) {
    reply.array(counts.len());
    counts.into_iter().for_each(|count| reply.integer(count));
}

fn bitquery(call: &mut Call) -> Outcome {
    let question = Question::parse(call)?;
    match call.keyword().as_deref() {
        None => {
            let (strings, nanoseconds) = question.fetch(call)?;
            let count = sources::compute(call, strings, nanoseconds, |sources| {
                sources.count(&question.into_query())
            })?;
            call.reply.integer(count);
        }
        Some(b"BY") => {
            let names = call.counted_names()?;
            call.end()?;
            let (strings, nanoseconds) = question.fetch(call)?;
            let others = sources::fetch(call, names)?;
            let nanoseconds = nanoseconds + sources::nanoseconds(&others);
            let counts = sources::compute(call, strings, nanoseconds, |sources| {
                sources.count_by(&question.into_query(), &others)
            })?;
            write_counts(call.reply, counts);
        }
        Some(b"SCAN") => {
            let mut page = OffsetPage::at_cursor(call)?;
            page.take_count(call)?;
            call.end()?;
            let (strings, nanoseconds) = question.fetch(call)?;
            let offsets =
                sources::compute(call, strings, nanoseconds + page.nanoseconds(), |sources| {
                    sources.scan(&question.into_query(), page.cursor, page.count + 1)
                })?;
            page.write(call.reply, &offsets, |reply, offset| reply.integer(offset));
        }
        Some(_) => return Err(CommandError::Syntax.into()),
    }
    Ok(())
}

fn bitquerystore(call: &mut Call) -> Outcome {
    let destination = call.key()?;
    let question = Question::parse(call)?;
    call.end()?;
    let (strings, nanoseconds) = question.fetch(call)?;
    let result = sources::compute(call, strings, nanoseconds, |sources| {
        sources.combine(&question.into_query())
    })?;
    call.reply.integer(result.view().count_all());
    call.keys
        .store(destination, result.into(), Event::string("set"));
    call.journal_native(destination, |result, emit| {
        rebuild(destination, result, emit)
    });
    Ok(())
}

fn bithist(call: &mut Call) -> Outcome {
    let measure = match call.keyword().as_deref() {
        Some(b"COUNT") => Measure::Count,
        Some(b"STREAK") => Measure::Streak,
        Some(b"FIRST") => Measure::First,
        Some(b"LAST") => Measure::Last,
        _ => return Err(CommandError::Syntax.into()),
    };
    let names = call.counted_names()?;
    let filter = call.accept("FILTER").then(|| call.word()).transpose()?;
    call.end()?;
    let strings = sources::fetch(call, names.chain(filter))?;
    let nanoseconds = sources::nanoseconds(&strings) * HISTORY_COST;
    let counts = sources::compute(call, strings, nanoseconds, |sources| {
        sources.histogram(measure, filter.is_some())
    })?;
    write_counts(call.reply, counts);
    Ok(())
}

fn bitfunnel(call: &mut Call) -> Outcome {
    let steps = call.at_least(1, "steps should be greater than 0")?;
    let window = call.at_least(1, "window should be greater than 0")?;
    let names = call.counted_names()?;
    let same_period = call.accept("SAMEPERIOD");
    call.end()?;
    ensure(
        names.len().is_multiple_of(steps),
        "numkeys should be a multiple of steps",
    )?;
    let strings = sources::fetch(call, names)?;
    let nanoseconds = sources::nanoseconds(&strings) * HISTORY_COST;
    let funnel = Funnel {
        steps,
        window,
        same_period,
    };
    let counts = sources::compute(call, strings, nanoseconds, |sources| sources.funnel(funnel))?;
    write_counts(call.reply, counts);
    Ok(())
}
