//! Sets, member by member.

use crate::commands::elements::{
    Draw, MANY_ELEMENTS, NANOSECONDS_PER_DRAW, NANOSECONDS_PER_ELEMENT, write_element,
    write_optional,
};
use crate::commands::prelude::*;
use crate::commands::scanning::scan_value;
use crate::dispatch::spec::Resolved;
use crate::keyspace::LockedKeys;
use crate::types::set::{Finder, Set, SetRef};
use crate::types::{Element, Elements, WrongType, emit_in_batches};

pub const ROWS: &[Row] = rows! {
    "sadd" -3 [WRITE DENYOOM FAST LENGTHENS] [INSERT] sadd, prefetch member_to_change, streak sadd_streak,
        "key member [member ...]" "Adds members.";
    "srem" -3 [WRITE FAST] [REMOVE] srem, prefetch member_to_change,
        "key member [member ...]" "Removes members.";
    "scard" 2 [READONLY FAST] [PEEK] scard, glance glance_at_len,
        "key" "Counts the members.";
    "sismember" 3 [READONLY FAST] [PEEK] sismember, prefetch first_member, glance glance_at_member,
        "key member" "Says whether a set has a member.";
    "smismember" -3 [READONLY FAST] [READ] smismember, prefetch first_member,
        "key member [member ...]" "Says which of several members a set has.";
    "smembers" 2 [READONLY] [READ] smembers,
        "key" "Lists the members.";
    "smove" 4 [WRITE FAST] [TAKE, key(2, INSERT.rights)] smove,
        "source destination member" "Moves a member to another set.";
    "spop" -2 [WRITE FAST] [TAKE] spop,
        "key [count]" "Removes and returns random members.";
    "srandmember" -2 [READONLY] [READ] srandmember,
        "key [count]" "Returns random members.";
    "sscan" -3 [READONLY] [READ] sscan,
        "key cursor [MATCH pattern] [COUNT count]" "Lists members, a few at a time.";
};

const SADD: Event = Event::set("sadd");
const SREM: Event = Event::set("srem");

#[inline(always)]
fn towards_member(step: u8, approaches: &mut [Approach], edits: bool) -> bool {
    one_by_one(
        step,
        approaches,
        #[inline(always)]
        |step, approach| {
            let (Some(set), Some(member)) = (approach.get::<Set>(), approach.request.get(2)) else {
                return false;
            };
            let wanted = set.prefetch(step, Element::new(member), edits);
            approach.wanted = wanted.unwrap_or_default();
            wanted.is_none()
        },
    )
}

fn first_member(step: u8, approaches: &mut [Approach]) -> bool {
    towards_member(step, approaches, false)
}

fn member_to_change(step: u8, approaches: &mut [Approach]) -> bool {
    towards_member(step, approaches, true)
}

fn write_set(reply: &mut Reply, set: SetRef) {
    reply.set(set.len());
    match set.as_short_ids() {
        Some(ids) => reply.ids(ids),
        None => set.iter().for_each(|member| write_element(reply, member)),
    }
}

/// Returns how many are new.
#[inline(always)]
fn add(keys: &mut LockedKeys, key: Key, members: Args) -> Result<usize, WrongType> {
    let packing = keys.settings.packing;
    let only_member = members.get(0).filter(|_| members.len() == 1);
    keys.insert_or_edit(
        key,
        SADD,
        |bytes| Set::insertion(bytes, Element::new(only_member?), packing),
        |set: &mut Set| {
            set.view().prefetch_all(members);
            Ok(set.add_all(members.map(Element::new), packing))
        },
    )
}

fn sadd(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply.integer(add(call.keys, key, call.args)?);
    Ok(())
}

/// A lone member may go straight into its key's record.
fn sadd_streak(
    keys: &mut LockedKeys,
    requests: &[Resolved],
    config: &Config,
    reply: &mut Reply,
) -> (usize, u64) {
    let is_quick = |members: Args| members.len() == 1 && members.bytes() <= QUICK_TO_COPY;
    if let [only] = requests
        && let (Some(key), members) = (only.only_key(), only.request.after(2))
        && is_quick(members)
        && let Ok(added) = add(keys, key, members)
    {
        reply.integer(added);
        return (1, (added > 0).into());
    }
    edit_each(keys, requests, config, reply, |set: &mut Set, edit| {
        let members = is_quick(edit.args).then(|| edit.args.map(Element::new))?;
        let added = set.add_all(members, edit.packing);
        edit.reply.integer(added);
        Some(added)
    })
}

fn srem(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let removed = call
        .keys
        .edit(key, SREM, |set: &mut Set| -> Outcome<usize> {
            set.view().prefetch_all(call.args);
            Ok(set.remove_all(call.args.map(Element::new)))
        })?;
    call.reply.integer(removed);
    Ok(())
}

fn scard(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply
        .integer(call.keys.get::<Set>(key)?.map_or(0, SetRef::len));
    Ok(())
}

#[inline(always)]
fn glance_at_len(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    reply.integer(approach.get_or_empty::<Set>()?.len());
    Some(())
}

fn sismember(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let member = Element::new(call.word()?);
    call.reply.integer(
        call.keys
            .get::<Set>(key)?
            .is_some_and(|set| set.contains(member)),
    );
    Ok(())
}

#[inline(always)]
fn glance_at_member(approach: &Approach, _: &Config, reply: &mut Reply) -> Option<()> {
    let member = Element::new(approach.request.get(2)?);
    reply.integer(approach.get_or_empty::<Set>()?.contains(member));
    Some(())
}

fn smismember(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let set = call.keys.get::<Set>(key)?.unwrap_or_default();
    set.prefetch_all(call.args);
    let mut finder = Finder::new(set);
    finder.prepare_for(call.args.len());
    call.reply.array(call.args.len());
    for member in call.args {
        call.reply.integer(finder.contains(Element::new(member)));
    }
    Ok(())
}

fn smembers(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let Some(item) = call.keys.lookup(key) else {
        call.reply.set(0);
        return Ok(());
    };
    let set = Set::of(item.value())?;
    if set.len() < MANY_ELEMENTS {
        write_set(call.reply, set);
        return Ok(());
    }
    let set = Set::try_from(item.to_value())?;
    Ok(call
        .keys
        .compute(set.view().len() * NANOSECONDS_PER_ELEMENT, || {
            write_set(call.reply, set.view())
        })?)
}

fn smove(call: &mut Call) -> Outcome {
    let source = call.key()?;
    let destination = call.key()?;
    let member = Element::new(call.word()?);
    let Some(is_member) = call
        .keys
        .get::<Set>(source)?
        .map(|set| set.contains(member))
    else {
        call.reply.integer(0);
        return Ok(());
    };
    call.keys.get::<Set>(destination)?;
    if is_member && source.name != destination.name {
        let packing = call.keys.settings.packing;
        call.keys
            .edit(source, SREM, |set: &mut Set| -> Outcome<usize> {
                Ok(set.remove(member).into())
            })?;
        call.keys
            .edit(destination, SADD, |set: &mut Set| -> Outcome<usize> {
                Ok(set.add(member, packing).into())
            })?;
    }
    call.reply.integer(is_member);
    Ok(())
}

fn spop(call: &mut Call) -> Outcome {
    let key = call.key()?;
    ensure(call.args.len() <= 1, CommandError::Syntax)?;
    let wanted = call.optional_count()?;
    let len = call.keys.get::<Set>(key)?.map_or(0, SetRef::len);
    let count = wanted.unwrap_or(1).min(len);
    let packing = call.keys.settings.packing;
    let mut popped = Elements::default();
    call.keys.edit_heavy(
        key,
        Event::set("spop"),
        count * NANOSECONDS_PER_DRAW,
        |set: &mut Set| -> Outcome<usize> {
            popped = set.pop(count, packing);
            Ok(count)
        },
    )?;
    if wanted.is_some() {
        call.reply.set(count);
        for member in popped.iter() {
            write_element(call.reply, member);
        }
    } else {
        write_optional(call.reply, popped.iter().next());
    }
    // Another server would draw other members.
    call.is_journalled = true;
    if call.keys.effects().is_some() {
        let members = popped.iter().map(Element::to_vec);
        emit_in_batches(b"SREM", key.name, members, &mut |words| {
            call.keys.journal(words)
        });
    }
    Ok(())
}

fn srandmember(call: &mut Call) -> Outcome {
    let key = call.key()?;
    if call.args.is_empty() {
        write_optional(
            call.reply,
            call.keys.get::<Set>(key)?.and_then(SetRef::random),
        );
        return Ok(());
    }
    ensure(call.args.len() == 1, CommandError::Syntax)?;
    let count = call.negatable_integer()?;
    let Some(set) = call.keys.get_cloned::<Set>(key)? else {
        call.reply.array(0);
        return Ok(());
    };
    let draw = Draw::new(call, count, set.view().len())?;
    call.keys.compute(draw.nanoseconds(), || {
        let set = set.view();
        let members = draw.take(
            set.len(),
            set.is_listed(),
            set.iter(),
            || set.random(),
            |member| (member, member.text_len()),
        )?;
        call.reply.array(members.len());
        members
            .into_iter()
            .for_each(|member| write_element(call.reply, member));
        Ok(())
    })?
}

fn sscan(call: &mut Call) -> Outcome {
    scan_value::<Set>(call, |set, cursor, options, page| {
        set.scan(cursor, options.count, |member| {
            member.with_text(|name| page.push(name))
        })
    })
}
