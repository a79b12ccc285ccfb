//! Unions, intersections and differences of sorted sets.

use super::zset_replies::write_entries;
use crate::command::call::Call;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::{Event, Key};
use crate::text::parse_double;
use crate::value::zset::{Aggregate, Entry, Weighted, difference, intersection, union};
use crate::value::{Kind, SortedSet, Value};

pub const ROWS: &[Command] = rows! {
    "zunion" -3 [READONLY] [counted(1, "RO access")] |call| list(call, Operator::Union),
        "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
        "Lists the union of sorted sets.";
    "zinter" -3 [READONLY] [counted(1, "RO access")] |call| list(call, Operator::Intersection),
        "numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]"
        "Lists the intersection of sorted sets.";
    "zdiff" -3 [READONLY] [counted(1, "RO access")] |call| list(call, Operator::Difference),
        "numkeys key [key ...] [WITHSCORES]" "Lists the members that only the first sorted set has.";
    "zunionstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, "RO access")] |call| store(call, Operator::Union),
        "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
        "Stores the union of sorted sets.";
    "zinterstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, "RO access")] |call| store(call, Operator::Intersection),
        "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] [AGGREGATE <SUM | MIN | MAX | COUNT>]"
        "Stores the intersection of sorted sets.";
    "zdiffstore" -4 [WRITE DENYOOM] [REPLACE, counted(2, "RO access")] |call| store(call, Operator::Difference),
        "destination numkeys key [key ...]" "Stores the members that only the first sorted set has.";
    "zintercard" -3 [READONLY] [counted(1, "RO access")] zintercard,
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
    inputs: Vec<(Value, f64)>,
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
            aggregate: Aggregate::Sum,
            with_scores: false,
            limit: usize::MAX,
        };
        for name in call.args.by_ref().take(count as usize) {
            let value = call
                .db
                .lookup(Key::new(name))
                .map_or_else(|| SortedSet::default().into(), |item| item.value.clone());
            SortedSet::of(&value)?;
            operation.inputs.push((value, 1.0));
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

    fn sets(&self) -> impl Iterator<Item = Weighted<'_>> {
        self.inputs.iter().filter_map(|(value, weight)| {
            Some(Weighted {
                set: SortedSet::of(value).ok()?,
                weight: *weight,
            })
        })
    }

    fn nanoseconds(&self) -> usize {
        let lens = self.sets().map(|input| input.set.len());
        let visited = match self.operator {
            Operator::Intersection => lens.min().unwrap_or(0) * self.inputs.len(),
            Operator::Union | Operator::Difference => lens.sum(),
        };
        visited * NANOSECONDS_PER_INPUT
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let sets: Vec<_> = self.sets().collect();
        match self.operator {
            Operator::Union => union(&sets, self.aggregate),
            Operator::Intersection => intersection(
                &sets,
                self.aggregate,
                if self.limit == 0 {
                    usize::MAX
                } else {
                    self.limit
                },
            ),
            Operator::Difference => difference(&sets),
        }
    }
}

fn list(call: &mut Call, operator: Operator) -> Outcome {
    let operation = Operation::parse(call, operator, false)?;
    call.db.compute(operation.nanoseconds(), || {
        write_entries(
            call.reply,
            operation.entries().into_iter(),
            operation.with_scores,
        )
    });
    Ok(())
}

fn store(call: &mut Call, operator: Operator) -> Outcome {
    let (destination, operation) = (call.key()?, Operation::parse(call, operator, false)?);
    let aggregate = operation.aggregate;
    let result = call.db.compute(operation.nanoseconds(), move || {
        SortedSet::from_sorted(&operation.entries())
    });
    call.reply.integer(result.len());
    call.db.store(
        destination,
        (!result.is_void()).then(|| result.into()),
        Event::zset(call.command.name),
    );
    // Only Redis 8.8 and later know `AGGREGATE COUNT`.
    if aggregate == Aggregate::Count {
        call.journal_value(destination);
    }
    Ok(())
}

fn zintercard(call: &mut Call) -> Outcome {
    let operation = Operation::parse(call, Operator::Intersection, true)?;
    call.reply.integer(
        call.db
            .compute(operation.nanoseconds(), || operation.entries().len()),
    );
    Ok(())
}
