//! Pushing to the ends of lists, and taking from them, with or without waiting.

use crate::commands::blocking::{
    BEFORE_TIMEOUT, block, parse_multiple_pop, serve_now, serve_or_block, timeout_in_seconds,
};
use crate::commands::elements::write_element;
use crate::commands::prelude::*;
use crate::keyspace::{Blocked, LockedKeys};
use crate::types::list::{List, Side};
use crate::types::{Element, WrongType};

const TARGET: Keys = key(2, INSERT.rights);

pub const ROWS: &[Row] = rows! {
    "lpush" -3 [WRITE DENYOOM FAST LENGTHENS] [INSERT] |call| push(call, Side::Left, true),
        "key element [element ...]" "Adds elements at the head.";
    "rpush" -3 [WRITE DENYOOM FAST LENGTHENS] [INSERT] |call| push(call, Side::Right, true),
        "key element [element ...]" "Adds elements at the tail.";
    "lpushx" -3 [WRITE DENYOOM FAST] [INSERT] |call| push(call, Side::Left, false),
        "key element [element ...]" "Adds elements at the head of a list that exists.";
    "rpushx" -3 [WRITE DENYOOM FAST] [INSERT] |call| push(call, Side::Right, false),
        "key element [element ...]" "Adds elements at the tail of a list that exists.";
    "lpop" -2 [WRITE FAST] [TAKE] |call| pop(call, Side::Left),
        "key [count]" "Removes and returns elements from the head.";
    "rpop" -2 [WRITE FAST] [TAKE] |call| pop(call, Side::Right),
        "key [count]" "Removes and returns elements from the tail.";
    "lmpop" -4 [WRITE] [counted(1, TAKE.rights)] lmpop,
        "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]" "Pops from the first of several keys that has elements.";
    "lmove" 5 [WRITE DENYOOM] [TAKE, TARGET] |call| move_element(call, None),
        "source destination <LEFT | RIGHT> <LEFT | RIGHT>" "Moves an element from one end of a list to an end of another.";
    "rpoplpush" 3 [WRITE DENYOOM] [TAKE, TARGET] |call| move_element(call, Some(TAIL_TO_HEAD)),
        "source destination" "Moves a list's last element to the head of another.";
    "blpop" -3 [WRITE BLOCKING] [BEFORE_TIMEOUT] |call| blocking_pop(call, Side::Left),
        "key [key ...] timeout" "Pops from the head, waiting for an element if need be.";
    "brpop" -3 [WRITE BLOCKING] [BEFORE_TIMEOUT] |call| blocking_pop(call, Side::Right),
        "key [key ...] timeout" "Pops from the tail, waiting for an element if need be.";
    "blmpop" -5 [WRITE BLOCKING] [counted(2, TAKE.rights)] blmpop,
        "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]" "As LMPOP, waiting for elements if need be.";
    "blmove" 6 [WRITE DENYOOM BLOCKING] [TAKE, TARGET] |call| move_element(call, None),
        "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout" "As LMOVE, waiting for an element if need be.";
    "brpoplpush" 4 [WRITE DENYOOM BLOCKING] [TAKE, TARGET] |call| move_element(call, Some(TAIL_TO_HEAD)),
        "source destination timeout" "As RPOPLPUSH, waiting for an element if need be.";
};

const SIDES: [(&str, Side); 2] = [("LEFT", Side::Left), ("RIGHT", Side::Right)];
const TAIL_TO_HEAD: [Side; 2] = [Side::Right, Side::Left];

fn push_event(side: Side) -> Event {
    Event::list(if side == Side::Left { "lpush" } else { "rpush" })
}

fn pop_name(side: Side) -> &'static str {
    if side == Side::Left { "lpop" } else { "rpop" }
}

fn push(call: &mut Call, side: Side, may_create: bool) -> Outcome {
    let key = call.key()?;
    let packing = call.keys.settings.packing;
    call.keys.edit_and_keep(
        key,
        push_event(side),
        |list: &mut List, exists| -> Outcome<usize> {
            let elements = if exists || may_create {
                call.args
            } else {
                Args::default()
            };
            for text in elements {
                list.push(side, Element::new(text), packing);
            }
            call.reply.integer(list.view().len());
            Ok(elements.len())
        },
    )?;
    Ok(())
}

struct Pop {
    side: Side,
    /// With a count the elements come in an array.
    count: Option<usize>,
    names_key: bool,
}

impl Pop {
    /// Journals it as a pop that cannot block.
    fn apply(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) -> Result<(), WrongType> {
        let packing = keys.settings.packing;
        let name = pop_name(self.side);
        let popped = keys.edit(key, Event::list(name), |list: &mut List| {
            let indexes = self
                .side
                .indexes(self.count.unwrap_or(1), list.view().len());
            if self.names_key {
                reply.array(2);
                reply.bulk(key.name);
            }
            match (self.count, list.view().len()) {
                (None, 0) => reply.null(),
                (Some(_), 0) => reply.null_array(),
                (None, _) => {}
                (Some(_), _) => reply.array(indexes.len()),
            }
            list.view()
                .starting_from(self.side, indexes.len())
                .for_each(|element| write_element(reply, element));
            list.remove(indexes.clone(), packing);
            Ok::<_, WrongType>(indexes.len())
        })?;
        match popped {
            0 => {}
            1 => keys.journal([name.as_bytes(), key.name]),
            _ => keys.journal([
                name.as_bytes(),
                key.name,
                itoa::Buffer::new().format(popped).as_bytes(),
            ]),
        }
        Ok(())
    }
}

impl Blocked for Pop {
    fn is_ready(&self, _: Key, value: Option<ValueRef>, _: i64) -> bool {
        value.is_some_and(|value| List::of(value).is_ok())
    }

    fn serve(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) {
        self.apply(keys, key, reply).expect("the key is ready");
    }
}

fn pop(call: &mut Call, side: Side) -> Outcome {
    let key = call.key()?;
    ensure(call.args.len() <= 1, call.arity_error())?;
    let count = call.optional_count()?;
    call.is_journalled = true;
    Ok(Pop {
        side,
        count,
        names_key: false,
    }
    .apply(call.keys, key, call.reply)?)
}

fn lmpop(call: &mut Call) -> Outcome {
    let (names, side, count) = parse_multiple_pop(call, SIDES)?;
    if !serve_now::<List>(
        call,
        names,
        &Pop {
            side,
            count: Some(count),
            names_key: true,
        },
    )? {
        call.reply.null_array();
    }
    Ok(())
}

fn blocking_pop(call: &mut Call, side: Side) -> Outcome {
    let names = call.args.first(call.args.len() - 1);
    let timeout = timeout_in_seconds(call, call.args.get(names.len()))?;
    serve_or_block::<List>(
        call,
        names,
        Pop {
            side,
            count: None,
            names_key: true,
        },
        timeout,
    )
}

fn blmpop(call: &mut Call) -> Outcome {
    let seconds = call.args.next();
    let (names, side, count) = parse_multiple_pop(call, SIDES)?;
    let timeout = timeout_in_seconds(call, seconds)?;
    serve_or_block::<List>(
        call,
        names,
        Pop {
            side,
            count: Some(count),
            names_key: true,
        },
        timeout,
    )
}

struct Move {
    destination: Vec<u8>,
    sides: [Side; 2],
}

impl Move {
    /// Takes from a list that exists. Its events and its effects are in Redis's order.
    fn apply(
        &self,
        keys: &mut LockedKeys,
        source: Key,
        reply: &mut Reply,
    ) -> Result<(), WrongType> {
        let [from, to] = self.sides;
        let destination = Key::new(&self.destination);
        keys.get::<List>(destination)?;
        let packing = keys.settings.packing;
        let mut text = Vec::new();
        keys.edit_and_keep(source, Event::SILENT, |list: &mut List, _| {
            let end = from.indexes(1, list.view().len());
            let moved = list.view().range(end.clone()).next();
            text = moved.map(Element::to_vec).unwrap_or_default();
            list.remove(end, packing);
            Ok::<_, WrongType>(1)
        })?;
        keys.edit(destination, push_event(to), |list: &mut List| {
            list.push(to, Element::new(&text), packing);
            Ok::<_, WrongType>(1)
        })?;
        keys.uncount_changes(source, 1);
        keys.notify(Event::list(pop_name(from)), source);
        keys.delete_if_void(source);
        reply.bulk(text);
        let [from, to] = self
            .sides
            .map(|side| SIDES[usize::from(side == Side::Right)].0.as_bytes());
        if self.sides == TAIL_TO_HEAD {
            keys.journal([b"RPOPLPUSH", source.name, destination.name]);
        } else {
            keys.journal([b"LMOVE", source.name, destination.name, from, to]);
        }
        Ok(())
    }
}

impl Blocked for Move {
    fn is_ready(&self, _: Key, value: Option<ValueRef>, _: i64) -> bool {
        value.is_some_and(|value| List::of(value).is_ok())
    }

    fn serve(&self, keys: &mut LockedKeys, key: Key, reply: &mut Reply) {
        if let Err(error) = self.apply(keys, key, reply) {
            reply.error(error);
        }
    }

    fn destination(&self) -> Option<&[u8]> {
        Some(&self.destination)
    }
}

fn parse_side(call: &mut Call) -> Outcome<Side> {
    let (_, side) = SIDES
        .into_iter()
        .find(|(keyword, _)| call.accept(keyword))
        .ok_or(CommandError::Syntax)?;
    Ok(side)
}

fn move_element(call: &mut Call, sides: Option<[Side; 2]>) -> Outcome {
    let names = call.args.first(1);
    let source = call.key()?;
    let destination = call.word()?.to_vec();
    let sides = match sides {
        Some(sides) => sides,
        None => [parse_side(call)?, parse_side(call)?],
    };
    let is_blocking = call.command.is(Flags::BLOCKING);
    let timeout = if is_blocking {
        timeout_in_seconds(call, call.args.get(0))?
    } else {
        None
    };
    let action = Move { destination, sides };
    call.is_journalled = true;
    if call.keys.get::<List>(source)?.is_some() {
        action.apply(call.keys, source, call.reply)?;
    } else if is_blocking && call.client.may_block() {
        block(call, names, action, timeout);
    } else {
        call.reply.null();
    }
    Ok(())
}
