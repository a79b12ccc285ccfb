//! Keys, whatever they hold.

use crate::commands::prelude::*;
use crate::keyspace::{LockedKeys, Ttl};
use crate::types::Value;

pub const ROWS: &[Row] = rows! {
    "del" -2 [WRITE] [keys_from(1, rights!(RM DELETE))] |call| count(call, |db, key| db.delete(key)),
        "key [key ...]" "Deletes keys. Large values are freed in the background.";
    "unlink" -2 [WRITE FAST] [keys_from(1, rights!(RM DELETE))] |call| count(call, |db, key| db.delete(key)),
        "key [key ...]" "The same as DEL.";
    "exists" -2 [READONLY FAST] [keys_from(1, rights!(RO))] |call| count(call, |db, key| db.peek(key).is_some()),
        "key [key ...]" "Counts the keys that exist.";
    "touch" -2 [READONLY FAST] [keys_from(1, rights!(RO))] touch, "key [key ...]" "Marks keys as used, and counts those that exist.";
    "type" 2 [READONLY FAST] [PEEK] type_of, "key" "Returns the type of a key's value.";
    "rename" 3 [WRITE] [TAKE, key(2, rights!(OW UPDATE))] rename, "source destination" "Renames a key, replacing any of that name.";
    "renamenx" 3 [WRITE FAST] [TAKE, key(2, rights!(OW INSERT))] renamenx, "source destination" "Renames a key if the new name is free.";
    "copy" -3 [WRITE DENYOOM] [READ, key(2, rights!(OW UPDATE))] copy,
        "source destination [DB db] [REPLACE]" "Copies a key. The two share memory until one changes.";
    "move" 3 [WRITE FAST] [EXCHANGE] move_key, "key db" "Moves a key to another database.";
};

const SAME_KEY: &str = "source and destination objects are the same";

fn count(call: &mut Call, counts: fn(&mut LockedKeys, Key) -> bool) -> Outcome {
    call.reply.integer(
        call.args
            .filter(|name| counts(call.keys, Key::new(name)))
            .count(),
    );
    Ok(())
}

fn touch(call: &mut Call) -> Outcome {
    let no_touch = std::mem::take(&mut call.keys.settings.no_touch);
    let outcome = count(call, |db, key| db.lookup(key).is_some());
    call.keys.settings.no_touch = no_touch;
    outcome
}

fn type_of(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply.status(
        call.keys
            .peek(key)
            .map_or("none", |item| item.value().kind().name()),
    );
    Ok(())
}

/// Stores a value that came from another key, or a dump. As in Redis, `announce` comes between the
/// event for the new key and those for what that replaced.
pub fn arrive(
    keys: &mut LockedKeys,
    key: Key,
    (value, deadline): (Value, Option<i64>),
    announce: impl FnOnce(&mut LockedKeys),
) {
    let kind = value.view().kind();
    let old_kind = keys.peek(key).map(|item| item.value().kind());
    if old_kind.is_some() {
        keys.delete_with(key, Event::SILENT);
    }
    keys.put(key, value, Ttl::from(deadline), Event::SILENT);
    announce(keys);
    if let Some(old_kind) = old_kind {
        keys.notify(Event::OVERWRITTEN, key);
        if old_kind != kind {
            keys.notify(Event::TYPE_CHANGED, key);
        }
    }
}

/// Returns whether the key was renamed.
fn rename_key(call: &mut Call, may_replace: bool) -> Outcome<bool> {
    let source = call.key()?;
    let destination = call.key()?;
    ensure(call.keys.peek(source).is_some(), "no such key")?;
    let proceeds =
        source.name != destination.name && (may_replace || call.keys.peek(destination).is_none());
    if proceeds && let Some(taken) = call.keys.take(source) {
        arrive(call.keys, destination, taken, |keys| {
            keys.notify(Event::generic("rename_from"), source);
            keys.notify(Event::generic("rename_to"), destination);
        });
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
    let source = call.key()?;
    let destination = call.key()?;
    let mut target = call.keys.settings.db_index;
    let mut may_replace = false;
    while let Some(keyword) = call.keyword() {
        match (&*keyword, call.args.get(0)) {
            (b"REPLACE", _) => may_replace = true,
            (b"DB", Some(number)) => {
                (target, call.args) = (call.database(number)?, call.args.after(1))
            }
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    ensure(
        target != call.keys.settings.db_index || source.name != destination.name,
        SAME_KEY,
    )?;
    let original = call
        .keys
        .lookup(source)
        .map(|item| (item.to_value(), item.deadline()));
    let is_copied = call.keys.in_db(target, |keys| {
        let Some(original) = original else {
            return false;
        };
        if !may_replace && keys.peek(destination).is_some() {
            return false;
        }
        arrive(keys, destination, original, |keys| {
            keys.notify(Event::generic("copy_to"), destination)
        });
        true
    });
    call.reply.integer(is_copied);
    Ok(())
}

fn move_key(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let number = call.word()?;
    let target = call.database(number)?;
    ensure(target != call.keys.settings.db_index, SAME_KEY)?;
    let is_free = call.keys.in_db(target, |db| db.peek(key).is_none());
    let taken = if is_free { call.keys.take(key) } else { None };
    call.reply.integer(taken.is_some());
    if let Some((value, deadline)) = taken {
        call.keys.in_db(target, |keys| {
            keys.put(key, value, deadline.into(), Event::SILENT)
        });
        call.keys.notify(Event::generic("move_from"), key);
        call.keys
            .in_db(target, |keys| keys.notify(Event::generic("move_to"), key));
    }
    Ok(())
}
