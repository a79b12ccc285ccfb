//! Lists by index and by element.

use std::ops::Range;

use crate::commands::elements::{
    GLANCE, MANY_ELEMENTS, NANOSECONDS_PER_ELEMENT, write_element, write_optional,
};
use crate::commands::prelude::*;
use crate::keyspace::is_heavy;
use crate::types::Element;
use crate::types::list::{List, ListRef, Side};

pub const ROWS: &[Row] = rows! {
    "llen" 2 [READONLY FAST] [PEEK] llen,
        "key" "Counts the elements.";
    "lrange" 4 [READONLY] [READ] lrange,
        "key start stop" "Lists the elements in a range of indexes.";
    "lindex" 3 [READONLY] [READ] lindex,
        "key index" "Returns the element at an index.";
    "lpos" -3 [READONLY] [READ] lpos,
        "key element [RANK rank] [COUNT num-matches] [MAXLEN len]" "Finds the indexes of an element.";
    "lset" 4 [WRITE DENYOOM] [CHANGE] lset,
        "key index element" "Replaces the element at an index.";
    "linsert" 5 [WRITE DENYOOM] [INSERT] linsert,
        "key <BEFORE | AFTER> pivot element" "Adds an element beside another.";
    "lrem" 4 [WRITE] [REMOVE] lrem,
        "key count element" "Removes elements that equal one.";
    "ltrim" 4 [WRITE] [REMOVE] ltrim,
        "key start stop" "Keeps only a range of indexes.";
};

const NANOSECONDS_TO_COMPARE: usize = 5;

/// The indexes from `first` to `last`, where negative ones count from the end.
#[inline]
fn clamp(first: i64, last: i64, len: usize) -> Range<usize> {
    let place = |index: i64| if index < 0 { index + len as i64 } else { index };
    let end = place(last).saturating_add(1).clamp(0, len as i64);
    place(first).clamp(0, end) as usize..end as usize
}

fn existing_index(index: i64, len: usize) -> Option<usize> {
    let index = if index < 0 {
        len.checked_add_signed(index as isize)?
    } else {
        index as usize
    };
    (index < len).then_some(index)
}

fn len_of(call: &mut Call, key: Key) -> Outcome<usize> {
    Ok(call.keys.get::<List>(key)?.map_or(0, ListRef::len))
}

fn llen(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let len = len_of(call, key)?;
    call.reply.integer(len);
    Ok(())
}

#[inline]
fn write_range(reply: &mut Reply, list: ListRef, range: Range<usize>) {
    reply.array(range.len());
    for part in list.parts(range) {
        match part.as_ids() {
            Some(ids) => reply.ids(ids),
            None => part.for_each(|element| write_element(reply, element)),
        }
    }
}

fn lrange(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let first = call.integer()?;
    let last = call.integer()?;
    let Some(item) = call.keys.lookup(key) else {
        call.reply.array(0);
        return Ok(());
    };
    let list = List::of(item.value())?;
    let range = clamp(first, last, list.len());
    if range.len() < MANY_ELEMENTS {
        write_range(call.reply, list, range);
        return Ok(());
    }
    let list = List::try_from(item.to_value())?;
    Ok(call
        .keys
        .compute(range.len() * NANOSECONDS_PER_ELEMENT, || {
            write_range(call.reply, list.view(), range)
        })?)
}

fn lindex(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let index = call.integer();
    let element = match call.keys.get::<List>(key)? {
        Some(list) => {
            existing_index(index?, list.len()).and_then(|index| list.range(index..index + 1).next())
        }
        None => None,
    };
    write_optional(call.reply, element);
    Ok(())
}

fn lpos(call: &mut Call) -> Outcome {
    const ZERO_RANK: &str = "RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
        or use negative to start from the end of the list";
    let key = call.key()?;
    let element = Element::new(call.word()?);
    let or_all = |number| if number == 0 { usize::MAX } else { number };
    let mut rank = 1;
    let mut count = None;
    let mut searched = usize::MAX;
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"RANK" => rank = call.negatable_integer()?,
            b"COUNT" => count = Some(or_all(call.at_least(0, "COUNT can't be negative")?)),
            b"MAXLEN" => searched = or_all(call.at_least(0, "MAXLEN can't be negative")?),
            _ => return Err(CommandError::Syntax.into()),
        }
        ensure(rank != 0, ZERO_RANK)?;
    }
    let list = call.keys.get_cloned::<List>(key)?.unwrap_or_default();
    let from = if rank > 0 { Side::Left } else { Side::Right };
    let wanted = count.unwrap_or(1);
    let find = |searched: usize| -> Vec<_> {
        let positions = list.view().positions(element, from, searched);
        positions
            .skip(rank.unsigned_abs() as usize - 1)
            .take(wanted)
            .collect()
    };
    let found = call.keys.compute_search(
        list.view().len().min(searched) * NANOSECONDS_TO_COMPARE,
        || Some(find(searched.min(MANY_ELEMENTS))).filter(|found| found.len() == wanted),
        || find(searched),
    )?;
    if count.is_some() {
        call.reply.array(found.len());
    } else if found.is_empty() {
        call.reply.null();
    }
    found
        .into_iter()
        .for_each(|index| call.reply.integer(index));
    Ok(())
}

/// About how long finding an element `times` times takes. A worker's job lies near one end, however long the list is.
fn nanoseconds_to_find(list: ListRef, element: Element, from: Side, times: usize) -> usize {
    let nanoseconds = list.len() * NANOSECONDS_TO_COMPARE;
    let is_near = || {
        let near = list.positions(element, from, MANY_ELEMENTS);
        times <= GLANCE && near.take(times).count() == times
    };
    if is_heavy(nanoseconds) && is_near() {
        0
    } else {
        nanoseconds
    }
}

fn lset(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let index = call.word()?;
    let element = Element::new(call.word()?);
    let packing = call.keys.settings.packing;
    call.keys.edit_and_keep(
        key,
        Event::list("lset"),
        |list: &mut List, exists| -> Outcome<usize> {
            ensure(exists, "no such key")?;
            let index =
                existing_index(integer(index)?, list.view().len()).ok_or("index out of range")?;
            list.remove(index..index + 1, packing);
            list.insert(index, element, packing);
            Ok(1)
        },
    )?;
    call.reply.ok();
    Ok(())
}

fn linsert(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let is_after = call.accept("AFTER");
    ensure(is_after || call.accept("BEFORE"), CommandError::Syntax)?;
    let pivot = Element::new(call.word()?);
    let element = Element::new(call.word()?);
    let packing = call.keys.settings.packing;
    let list = call.keys.get::<List>(key)?.unwrap_or_default();
    let len = list.len();
    let nanoseconds = nanoseconds_to_find(list, pivot, Side::Left, 1);
    let inserted = call.keys.edit_heavy(
        key,
        Event::list("linsert"),
        nanoseconds,
        |list: &mut List| -> Outcome<usize> {
            let Some(index) = list.view().positions(pivot, Side::Left, len).next() else {
                return Ok(0);
            };
            list.insert(index + usize::from(is_after), element, packing);
            Ok(1)
        },
    )?;
    call.reply.integer(if inserted == 0 && len > 0 {
        -1
    } else {
        (len + inserted) as i64
    });
    Ok(())
}

fn lrem(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let count = call.negatable_integer()?;
    let element = Element::new(call.word()?);
    let from = if count < 0 { Side::Right } else { Side::Left };
    let limit = if count == 0 {
        usize::MAX
    } else {
        count.unsigned_abs() as usize
    };
    let packing = call.keys.settings.packing;
    let list = call.keys.get::<List>(key)?.unwrap_or_default();
    let nanoseconds = nanoseconds_to_find(list, element, from, limit);
    let removed = call.keys.edit_heavy(
        key,
        Event::list("lrem"),
        nanoseconds,
        |list: &mut List| -> Outcome<usize> {
            Ok(list.remove_equal(element, from, limit, packing))
        },
    )?;
    call.reply.integer(removed);
    Ok(())
}

fn ltrim(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let first = call.integer()?;
    let last = call.integer()?;
    let packing = call.keys.settings.packing;
    call.keys.edit(
        key,
        Event::list("ltrim"),
        |list: &mut List| -> Outcome<usize> {
            let len = list.view().len();
            let kept = clamp(first, last, len);
            list.remove(kept.end..len, packing);
            list.remove(0..kept.start, packing);
            // As in Redis, it counts as a change even if it keeps everything.
            Ok((len - kept.len()).max(len.min(1)))
        },
    )?;
    call.reply.ok();
    Ok(())
}
