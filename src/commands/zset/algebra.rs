//! Unions, intersections and differences of sorted sets.

use super::replies::write_entries;
use super::sources::Source;
use crate::commands::prelude::*;
use crate::config::Packing;
use crate::dispatch::call::rebuild;
use crate::keyspace::Item;
use crate::text::parse_double;
use crate::types::zset::SortedSet;
use crate::types::zset::{
    Aggregate, Entry, Weighted, count_intersection, difference, intersection, union,
};

pub const ROWS: &[Row] = rows! {
    "zunion" -3 [READONLY] [counted(1, rights!(RO ACCESS))] |call| list(call, Operator::Union),
        "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
        "Lists the union of sorted sets.";
    "zinter" -3 [READONLY] [counted(1, rights!(RO ACCESS))] |call| list(call, Operator::Intersection),
        "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
        "Lists the intersection of sorted sets.";
    "zdiff" -3 [READONLY] [counted(1, rights!(RO ACCESS))] |call| list(call, Operator::Difference),
        "numkeys key [key ...] [WITHSCORES]" "Lists the members that only the first sorted set has.";
    "zunionstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, rights!(RO ACCESS))] |call| store(call, Operator::Union),
        "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
        "Stores the union of sorted sets.";
    "zinterstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, rights!(RO ACCESS))] |call| store(call, Operator::Intersection),
        "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
        "Stores the intersection of sorted sets.";
    "zdiffstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, rights!(RO ACCESS))] |call| store(call, Operator::Difference),
        "destination numkeys key [key ...]" "Stores the members that only the first sorted set has.";
    "zintercard" -3 [READONLY] [counted(1, rights!(RO ACCESS))] zintercard,
        "numkeys key [key ...] [LIMIT limit]" "Counts the members of an intersection.";
};

const NANOSECONDS_PER_INPUT: usize = 60;

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Union,
    Intersection,
    Difference,
}

struct Operation {
    operator: Operator,
    inputs: Vec<(Source, f64)>,
    packing: Packing,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
}

impl Operation {
    fn parse(call: &mut Call, operator: Operator, only_counts: bool) -> Outcome<Self> {
        let count = call.integer()?;
        if count < 1 {
            return Err(format!(
                "at least 1 input key is needed for '{}' command",
                call.command.name
            )
            .into());
        }
        ensure(count as usize <= call.args.len(), CommandError::Syntax)?;
        let mut operation = Self {
            operator,
            inputs: Vec::new(),
            packing: call.keys.settings.packing,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
        };
        for name in call.args.by_ref().take(count as usize) {
            let value = call.keys.lookup(Key::new(name)).map(Item::to_value);
            operation.inputs.push((Source::new(value)?, 1.0));
        }
        let has_scores = operator != Operator::Difference && !only_counts;
        while let Some(keyword) = call.keyword() {
            match &*keyword {
                b"WEIGHTS" if has_scores && call.args.len() >= operation.inputs.len() => {
                    for (_, weight) in &mut operation.inputs {
                        *weight =
                            parse_double(call.word()?).ok_or("weight value is not a float")?;
                    }
                }
                b"AGGREGATE" if has_scores => {
                    operation.aggregate = match call.keyword().as_deref() {
                        Some(b"SUM") => Aggregate::Sum,
                        Some(b"MIN") => Aggregate::Min,
                        Some(b"MAX") => Aggregate::Max,
                        Some(b"COUNT") => Aggregate::Count,
                        _ => return Err(CommandError::Syntax),
                    }
                }
                b"WITHSCORES" if call.command.is(Flags::READONLY) && !only_counts => {
                    operation.with_scores = true
                }
                b"LIMIT" if only_counts => {
                    operation.limit = call.at_least(0, "LIMIT can't be negative")?
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(operation)
    }

    fn with_sets<R>(&self, work: impl FnOnce(&[Weighted]) -> R) -> R {
        let mut sources = self.inputs.iter().map(|(source, _)| source);
        let relevant = match self.operator {
            Operator::Union => None,
            Operator::Intersection => sources.min_by_key(|source| source.len()),
            Operator::Difference => sources.next(),
        };
        let sets: Vec<_> = self
            .inputs
            .iter()
            .map(|(source, weight)| (source.to_sorted(relevant, self.packing), *weight))
            .collect();
        work(
            &sets
                .iter()
                .map(|(set, weight)| Weighted {
                    set: set.view(),
                    weight: *weight,
                })
                .collect::<Vec<_>>(),
        )
    }

    fn nanoseconds(&self) -> usize {
        let lens = self.inputs.iter().map(|(source, _)| source.len());
        let visited = match self.operator {
            Operator::Intersection => lens.min().unwrap_or(0) * self.inputs.len(),
            Operator::Union | Operator::Difference => lens.sum(),
        };
        visited * NANOSECONDS_PER_INPUT
    }

    fn with_entries<R>(&self, work: impl FnOnce(Vec<Entry>) -> R) -> R {
        self.with_sets(|sets| {
            work(match self.operator {
                Operator::Union => union(sets, self.aggregate),
                Operator::Intersection => intersection(sets, self.aggregate),
                Operator::Difference => difference(sets),
            })
        })
    }
}

fn list(call: &mut Call, operator: Operator) -> Outcome {
    let operation = Operation::parse(call, operator, false)?;
    call.keys.compute(operation.nanoseconds(), || {
        operation.with_entries(|entries| {
            write_entries(call.reply, entries.into_iter(), operation.with_scores)
        })
    })?;
    Ok(())
}

fn store(call: &mut Call, operator: Operator) -> Outcome {
    let (destination, operation) = (call.key()?, Operation::parse(call, operator, false)?);
    let aggregate = operation.aggregate;
    let packing = call.keys.settings.packing;
    let result = call.keys.compute(operation.nanoseconds(), move || {
        operation.with_entries(|entries| SortedSet::from_sorted(&entries, packing))
    })?;
    call.reply.integer(result.view().len());
    call.keys
        .store(destination, result.into(), Event::zset(call.command.name));
    // Only Redis 8.8 and later know `AGGREGATE COUNT`.
    if aggregate == Aggregate::Count {
        call.journal_native(destination, |result, emit| {
            rebuild(destination, result, emit)
        });
    }
    Ok(())
}

fn zintercard(call: &mut Call) -> Outcome {
    let operation = Operation::parse(call, Operator::Intersection, true)?;
    let limit = if operation.limit == 0 {
        usize::MAX
    } else {
        operation.limit
    };
    let count = call.keys.compute(operation.nanoseconds(), || {
        operation.with_sets(|sets| count_intersection(sets, limit))
    })?;
    call.reply.integer(count);
    Ok(())
}
