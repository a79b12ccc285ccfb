//! Unions, intersections and differences of sorted sets.

use smallvec::SmallVec;

use super::replies::write_entries;
use crate::commands::elements::{GLANCE, repeats_first};
use crate::commands::prelude::*;
use crate::config::Packing;
use crate::dispatch::call::rebuild;
use crate::keyspace::Item;
use crate::text::parse_double;
use crate::types::set;
use crate::types::zset::{
    Aggregate, End, Gathered, Source, Top, Weighted, count_intersection, count_one_by_one,
    difference, intersection, top_of_intersection, top_of_union, union,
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
    "ztop" -5 [READONLY] [counted(3, rights!(RO ACCESS))] ztop,
        "<UNION | INTER> count numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [ASC] [WITHSCORES]"
        "Tallybit only. Returns the size of a union or an intersection, and its `count` highest members.";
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
    inputs: SmallVec<[(Source, f64); 8]>,
    packing: Packing,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
    from: End,
}

/// What a command makes of its result, which decides its options.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    List,
    Store,
    Count,
    Top,
}

impl Operation {
    fn parse(call: &mut Call, operator: Operator, purpose: Use) -> Outcome<Self> {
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
            inputs: SmallVec::new(),
            packing: call.keys.settings.packing,
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
            from: End::Max,
        };
        let names = call.args.first(count as usize);
        for name in call.args.by_ref().take(names.len()) {
            let value = call.keys.lookup(Key::new(name)).map(Item::to_value);
            operation.inputs.push((Source::new(value)?, 1.0));
        }
        if operator == Operator::Difference && repeats_first(names) {
            operation.inputs[0].0 = Source::new(None)?;
        }
        let has_scores = operator != Operator::Difference && purpose != Use::Count;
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
                        _ => return Err(CommandError::Syntax.into()),
                    }
                }
                b"WITHSCORES" if matches!(purpose, Use::List | Use::Top) => {
                    operation.with_scores = true
                }
                b"ASC" if purpose == Use::Top => operation.from = End::Min,
                b"LIMIT" if purpose == Use::Count => {
                    operation.limit = call.at_least(0, "LIMIT can't be negative")?
                }
                _ => return Err(CommandError::Syntax.into()),
            }
        }
        Ok(operation)
    }

    fn with_sets<R>(&self, work: impl FnOnce(&[Weighted]) -> R) -> R {
        let inputs = self.inputs.iter();
        let sets: SmallVec<[_; 8]> = inputs
            .map(|(set, weight)| Weighted {
                set,
                weight: *weight,
            })
            .collect();
        work(&sets)
    }

    fn nanoseconds(&self) -> usize {
        let lens = self.inputs.iter().map(|(source, _)| source.len());
        let visited = match self.operator {
            Operator::Intersection => lens.min().unwrap_or(0) * self.inputs.len(),
            Operator::Union => lens.sum(),
            Operator::Difference => lens.map(|len| len.min(2 * self.inputs[0].0.len())).sum(),
        };
        visited * NANOSECONDS_PER_INPUT
    }

    fn with_entries<R>(&self, work: impl FnOnce(Gathered) -> R) -> R {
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
    let operation = Operation::parse(call, operator, Use::List)?;
    call.keys.compute(operation.nanoseconds(), || {
        operation.with_entries(|entries| {
            write_entries(call.reply, entries.iter(), operation.with_scores)
        })
    })?;
    Ok(())
}

fn store(call: &mut Call, operator: Operator) -> Outcome {
    let destination = call.key()?;
    let operation = Operation::parse(call, operator, Use::Store)?;
    let aggregate = operation.aggregate;
    let packing = call.keys.settings.packing;
    let result = call.keys.compute(operation.nanoseconds(), move || {
        operation.with_entries(|entries| entries.to_set(packing))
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
    let operation = Operation::parse(call, Operator::Intersection, Use::Count)?;
    let limit = if operation.limit == 0 {
        usize::MAX
    } else {
        operation.limit
    };
    let sources: SmallVec<[_; 8]> = operation.inputs.iter().map(|(source, _)| source).collect();
    let count = || {
        let plain: SmallVec<[_; 8]> = sources
            .iter()
            .filter_map(|source| source.as_plain())
            .collect();
        if plain.len() == sources.len() {
            set::count_intersection(&plain, limit)
        } else {
            operation.with_sets(|sets| count_intersection(sets, limit))
        }
    };
    let glance = || (limit <= GLANCE).then(|| count_one_by_one(&sources, limit, GLANCE))?;
    let count = call
        .keys
        .compute_search(operation.nanoseconds(), glance, count)?;
    call.reply.integer(count);
    Ok(())
}

fn ztop(call: &mut Call) -> Outcome {
    let operator = match call.keyword().as_deref() {
        Some(b"UNION") => Operator::Union,
        Some(b"INTER") => Operator::Intersection,
        _ => return Err(CommandError::Syntax.into()),
    };
    let count = call.at_least(0, "count should not be negative")?;
    let operation = Operation::parse(call, operator, Use::Top)?;
    call.keys.compute(operation.nanoseconds(), || {
        operation.with_sets(|sets| {
            let mut top = Top::new(count, operation.from);
            if operator == Operator::Union {
                top_of_union(sets, operation.aggregate, &mut top);
            } else {
                top_of_intersection(sets, operation.aggregate, &mut top);
            }
            let total = top.total();
            let longest = top.longest_member();
            let mut entries = top.into_entries();
            // A result that is stored packed has no negative zero.
            if total <= operation.packing.zset_entries && longest <= operation.packing.zset_value {
                entries.iter_mut().for_each(|entry| entry.score += 0.0);
            }
            call.reply.array(2);
            call.reply.integer(total);
            write_entries(call.reply, entries.into_iter(), operation.with_scores);
        })
    })?;
    Ok(())
}
