//! Keys, whatever they hold.

use crate::command::call::Call;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::keyspace::{Access, Event, Key};

pub const ROWS: &[Command] = rows! {
    "del" -2 [WRITE] [keys_from(1, "RM delete")] |call| count(call, |db, key| db.delete(key)),
        "key [key ...]" "Deletes keys. Large values are freed in the background.";
    "unlink" -2 [WRITE FAST] [keys_from(1, "RM delete")] |call| count(call, |db, key| db.delete(key)),
        "key [key ...]" "The same as DEL.";
    "exists" -2 [READONLY FAST] [keys_from(1, "RO")] |call| count(call, |db, key| db.peek(key).is_some()),
        "key [key ...]" "Counts the keys that exist.";
    "touch" -2 [READONLY FAST] [keys_from(1, "RO")] touch, "key [key ...]" "Marks keys as used, and counts those that exist.";
    "type" 2 [READONLY FAST] [PEEK] type_of, "key" "Returns the type of a key's value.";
    "rename" 3 [WRITE] [TAKE, key(2, "OW update")] rename, "source destination" "Renames a key, replacing any of that name.";
    "renamenx" 3 [WRITE FAST] [TAKE, key(2, "OW insert")] renamenx, "source destination" "Renames a key if the new name is free.";
    "copy" -3 [WRITE DENYOOM] [READ, key(2, "OW update")] copy,
        "source destination [DB db] [REPLACE]" "Copies a key. The two share memory until one changes.";
    "move" 3 [WRITE FAST] [EXCHANGE] move_key, "key db" "Moves a key to another database.";
};

const SAME_KEY: &str = "source and destination objects are the same";

fn count(call: &mut Call, counts: fn(&mut Access, Key) -> bool) -> Outcome {
    call.reply.integer(
        call.args
            .filter(|name| counts(call.db, Key::new(name)))
            .count(),
    );
    Ok(())
}

fn touch(call: &mut Call) -> Outcome {
    let no_touch = std::mem::take(&mut call.db.ledger.no_touch);
    let outcome = count(call, |db, key| db.lookup(key).is_some());
    call.db.ledger.no_touch = no_touch;
    outcome
}

fn type_of(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply.status(
        call.db
            .peek(key)
            .map_or("none", |item| item.value.type_name()),
    );
    Ok(())
}

/// Returns whether the key was renamed.
fn rename_key(call: &mut Call, may_replace: bool) -> Outcome<bool> {
    let (source, destination) = (call.key()?, call.key()?);
    ensure(call.db.peek(source).is_some(), "no such key")?;
    let proceeds =
        source.name != destination.name && (may_replace || call.db.peek(destination).is_none());
    if proceeds && let Some((value, deadline)) = call.db.take(source, Event::generic("rename_from"))
    {
        call.db.put(
            destination,
            value,
            deadline.into(),
            Event::generic("rename_to"),
        );
    }
    Ok(proceeds)
}

fn rename(call: &mut Call) -> Outcome {
    rename_key(call, true).map(|_| call.reply.ok())
}

fn renamenx(call: &mut Call) -> Outcome {
    rename_key(call, false).map(|renamed| call.reply.integer(renamed))
}

fn copy(call: &mut Call) -> Outcome {
    let (source, destination, mut target, mut may_replace) =
        (call.key()?, call.key()?, call.db.ledger.db, false);
    while let Some(keyword) = call.keyword() {
        match (&*keyword, call.args.get(0)) {
            (b"REPLACE", _) => may_replace = true,
            (b"DB", Some(number)) => {
                (target, call.args) = (call.database(number)?, call.args.after(1))
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    ensure(
        target != call.db.ledger.db || source.name != destination.name,
        SAME_KEY,
    )?;
    let original = call
        .db
        .lookup(source)
        .map(|item| (item.value.clone(), item.deadline));
    let copied = call.db.in_db(target, |db| {
        let (value, deadline) =
            original.filter(|_| may_replace || db.peek(destination).is_none())?;
        db.put(
            destination,
            value,
            deadline.into(),
            Event::generic("copy_to"),
        );
        Some(())
    });
    call.reply.integer(copied.is_some());
    Ok(())
}

fn move_key(call: &mut Call) -> Outcome {
    let (key, number) = (call.key()?, call.word()?);
    let target = call.database(number)?;
    ensure(target != call.db.ledger.db, SAME_KEY)?;
    let is_free = call.db.in_db(target, |db| db.peek(key).is_none());
    let taken = is_free
        .then(|| call.db.take(key, Event::generic("move_from")))
        .flatten();
    call.reply.integer(taken.is_some());
    if let Some((value, deadline)) = taken {
        call.db.in_db(target, |db| {
            db.put(key, value, deadline.into(), Event::generic("move_to"))
        });
    }
    Ok(())
}
