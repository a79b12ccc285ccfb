//! Taking members from the ends of sorted sets, with or without waiting for them.

use std::sync::Arc;
use std::time::Duration;

use super::deadline;
use super::zset_replies::write_entries;
use crate::command::call::Call;
use crate::command::caller::{BlockedPop, Interruption};
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::{Key, Popped, Waiter};
use crate::resp::{Args, Reply};
use crate::state::Signal;
use crate::system::has_hung_up;
use crate::text::parse_double;
use crate::value::zset::{End, Entry, Member};

const BEFORE_TIMEOUT: Keys = Keys {
    extent: Extent::AllBut(1),
    ..TAKE
};

pub const ROWS: &[Command] = rows! {
    "zpopmin" -2 [WRITE FAST] [TAKE] |call| zpop(call, End::Min), "key [count]" "Removes and returns the members with the lowest scores.";
    "zpopmax" -2 [WRITE FAST] [TAKE] |call| zpop(call, End::Max), "key [count]" "Removes and returns the members with the highest scores.";
    "zmpop" -4 [WRITE] [counted(1, "RW access delete")] zmpop,
        "numkeys key [key ...] <MIN | MAX> [COUNT count]" "Pops from the first of several keys that has members.";
    "bzpopmin" -3 [WRITE BLOCKING FAST] [BEFORE_TIMEOUT] |call| bzpop(call, End::Min),
        "key [key ...] timeout" "Pops the member with the lowest score, waiting for one if need be.";
    "bzpopmax" -3 [WRITE BLOCKING FAST] [BEFORE_TIMEOUT] |call| bzpop(call, End::Max),
        "key [key ...] timeout" "Pops the member with the highest score, waiting for one if need be.";
    "bzmpop" -5 [WRITE BLOCKING] [counted(2, "RW access delete")] bzmpop,
        "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]" "As ZMPOP, waiting for members if need be.";
};

struct Pop<'a> {
    keys: Args<'a>,
    end: End,
    count: usize,
    write: fn(&mut Reply, &Popped),
}

impl<'a> Pop<'a> {
    fn parse_multiple(call: &mut Call<'a, '_>) -> Outcome<Self> {
        let key_count = call.at_least(1, "numkeys should be greater than 0")?;
        let keys = call.args.first(key_count);
        call.args = call.args.after(key_count);
        let end = match call.keyword().as_deref() {
            Some(b"MIN") => End::Min,
            Some(b"MAX") => End::Max,
            _ => return Err(CommandError::Syntax),
        };
        let count = if call.accept("COUNT") {
            call.at_least(1, "count should be greater than 0")?
        } else {
            1
        };
        call.end()?;
        Ok(Self {
            keys,
            end,
            count,
            write: write_nested,
        })
    }

    /// Pops from the first key that has members, and says whether there was one.
    fn try_now(&self, call: &mut Call) -> Outcome<bool> {
        call.is_journalled = true;
        for name in self.keys {
            if let Some(popped) = call.db.pop(Key::new(name), self.end, self.count)? {
                (self.write)(call.reply, &popped);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn try_or_wait(self, call: &mut Call, timeout: Option<Duration>) -> Outcome {
        if self.try_now(call)? {
            return Ok(());
        }
        if !call.caller.may_block() {
            call.reply.null_array();
            return Ok(());
        }
        let client = call.caller.client.clone();
        let waiter = Arc::new(Waiter {
            db: call.db.ledger.db,
            keys: self.keys.map(Vec::from).collect(),
            end: self.end,
            count: self.count,
            wake: client.wake.clone(),
            is_connected: Box::new(move || {
                !client.has(Signal::KILL | Signal::UNBLOCK) && !has_hung_up(client.socket.fd)
            }),
            outcome: None.into(),
        });
        call.db.add_waiter(&waiter);
        call.caller.interrupt(Interruption::Pop(BlockedPop {
            waiter,
            timeout,
            write: self.write,
        }));
        Ok(())
    }
}

fn write_pair(reply: &mut Reply, (member, score): &(Vec<u8>, f64)) {
    reply.bulk(member);
    reply.double(*score);
}

fn write_flat(reply: &mut Reply, popped: &Popped) {
    reply.array(3);
    reply.bulk(&popped.key);
    write_pair(reply, &popped.entries[0]);
}

fn write_nested(reply: &mut Reply, popped: &Popped) {
    reply.array(2);
    reply.bulk(&popped.key);
    reply.array(popped.entries.len());
    for entry in &popped.entries {
        reply.array(2);
        write_pair(reply, entry);
    }
}

fn timeout_in_seconds(call: &Call, word: Option<&[u8]>) -> Outcome<Option<Duration>> {
    let seconds = word
        .and_then(parse_double)
        .ok_or("timeout is not a float or out of range")?;
    deadline::timeout(call, (seconds * 1000.0).ceil() as i64)
}

fn zpop(call: &mut Call, end: End) -> Outcome {
    let key = call.key()?;
    ensure(call.args.len() <= 1, CommandError::Syntax)?;
    let count = (!call.args.is_empty())
        .then(|| call.at_least(0, "value is out of range, must be positive"))
        .transpose()?;
    call.is_journalled = true;
    let entries = call
        .db
        .pop(key, end, count.unwrap_or(1))?
        .map(|popped| popped.entries)
        .unwrap_or_default();
    if count.is_some() {
        write_entries(
            call.reply,
            entries.iter().map(|(member, score)| Entry {
                score: *score,
                member: Member::new(member),
            }),
            true,
        );
    } else {
        call.reply.array(2 * entries.len());
        entries
            .iter()
            .for_each(|entry| write_pair(call.reply, entry));
    }
    Ok(())
}

fn zmpop(call: &mut Call) -> Outcome {
    if !Pop::parse_multiple(call)?.try_now(call)? {
        call.reply.null_array();
    }
    Ok(())
}

fn bzpop(call: &mut Call, end: End) -> Outcome {
    let key_count = call.args.len() - 1;
    let timeout = timeout_in_seconds(call, call.args.get(key_count))?;
    Pop {
        keys: call.args.first(key_count),
        end,
        count: 1,
        write: write_flat,
    }
    .try_or_wait(call, timeout)
}

fn bzmpop(call: &mut Call) -> Outcome {
    let (seconds, pop) = (call.args.next(), Pop::parse_multiple(call)?);
    let timeout = timeout_in_seconds(call, seconds)?;
    pop.try_or_wait(call, timeout)
}
