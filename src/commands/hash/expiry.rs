//! Fields' deadlines. These commands are journalled as `HSET`, `HDEL`, `HPEXPIREAT` and `HPERSIST`.

use smallvec::SmallVec;

use super::access::{edit, last_field, last_pair, read};
use super::options::{Options, parse_deadline, parse_expire_options, parse_only_fields};
use super::writes::{HDEL, HSET, field};
use crate::commands::deadline::Unit;
use crate::commands::elements::write_optional;
use crate::commands::prelude::*;
use crate::keyspace::Ttl;
use crate::types::hash::{Field, Hash};

pub const ROWS: &[Row] = rows! {
    "hexpire" -6 [WRITE FAST] [CHANGE] |call| hexpire(call, Unit::Seconds), prefetch last_field,
        "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]" "Makes fields expire in some seconds.";
    "hpexpire" -6 [WRITE FAST] [CHANGE] |call| hexpire(call, Unit::Milliseconds), prefetch last_field,
        "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]" "Makes fields expire in some milliseconds.";
    "hexpireat" -6 [WRITE FAST] [CHANGE] |call| hexpire(call, Unit::UnixSeconds), prefetch last_field,
        "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]" "Makes fields expire at a time in seconds.";
    "hpexpireat" -6 [WRITE FAST] [CHANGE] |call| hexpire(call, Unit::UnixMilliseconds), prefetch last_field,
        "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]" "Makes fields expire at a time in milliseconds.";
    "hpersist" -5 [WRITE FAST] [CHANGE] hpersist, prefetch last_field,
        "key FIELDS numfields field [field ...]" "Removes fields' expiry times.";
    "httl" -5 [READONLY FAST] [READ] |call| httl(call, Unit::Seconds), prefetch last_field,
        "key FIELDS numfields field [field ...]" "Returns the seconds that fields have left.";
    "hpttl" -5 [READONLY FAST] [READ] |call| httl(call, Unit::Milliseconds), prefetch last_field,
        "key FIELDS numfields field [field ...]" "Returns the milliseconds that fields have left.";
    "hexpiretime" -5 [READONLY FAST] [READ] |call| httl(call, Unit::UnixSeconds), prefetch last_field,
        "key FIELDS numfields field [field ...]" "Returns fields' expiry times in seconds.";
    "hpexpiretime" -5 [READONLY FAST] [READ] |call| httl(call, Unit::UnixMilliseconds), prefetch last_field,
        "key FIELDS numfields field [field ...]" "Returns fields' expiry times in milliseconds.";
    "hgetdel" -5 [WRITE FAST] [TAKE] hgetdel, prefetch last_field,
        "key FIELDS numfields field [field ...]" "Returns fields' values, and removes the fields.";
    "hgetex" -5 [WRITE FAST] [EXCHANGE] hgetex, prefetch last_field,
        "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] \
        FIELDS numfields field [field ...]" "Returns fields' values, and changes their expiry times.";
    "hsetex" -6 [WRITE DENYOOM FAST] [CHANGE] hsetex, prefetch last_pair,
        "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] \
        FIELDS numfields field value [field value ...]" "Sets fields, with an expiry time.";
};

const HEXPIRE: Event = Event::hash("hexpire");

/// What Redis answers for a field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

type Names<'a> = SmallVec<[&'a [u8]; 8]>;

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Delete,
    ExpireAt(i64),
    Persist,
}

impl Action {
    fn until(call: &Call, deadline: i64) -> Self {
        if call.keys.has_passed(deadline) {
            Self::Delete
        } else {
            Self::ExpireAt(deadline)
        }
    }

    /// Shows `choose` each field in turn, and acts on those that it chooses and that exist.
    fn apply<'a>(
        self,
        call: &mut Call,
        key: Key,
        names: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
        mut choose: impl FnMut(&mut Reply, Option<Field>) -> bool,
    ) -> Outcome {
        let event = match self {
            Self::Delete => HDEL,
            Self::ExpireAt(_) => HEXPIRE,
            Self::Persist => Event::hash("hpersist"),
        };
        let mut changed = Names::new();
        edit(call.keys, key, event, |hash| {
            hash.view().prefetch_all(names.clone());
            let mut choose = |name, field: Option<Field>| {
                let is_changed = choose(call.reply, field) && field.is_some();
                if is_changed {
                    changed.push(name);
                }
                is_changed
            };
            let deadline = match self {
                Self::Delete => return Ok(hash.remove_all(names, choose)),
                Self::ExpireAt(deadline) => Some(deadline),
                Self::Persist => None,
            };
            for name in names {
                hash.set_deadline_if(name, deadline, |field| choose(name, field));
            }
            Ok(changed.len())
        })?;
        self.journal(call, key, &changed);
        Ok(())
    }

    fn journal(self, call: &mut Call, key: Key, names: &[&[u8]]) {
        call.is_journalled = true;
        if names.is_empty() || call.keys.effects().is_none() {
            return;
        }
        let count = names.len().to_string();
        let mut time = itoa::Buffer::new();
        let head: &[&[u8]] = match self {
            Self::Delete => &[b"HDEL", key.name],
            Self::ExpireAt(deadline) => &[
                b"HPEXPIREAT",
                key.name,
                time.format(deadline).as_bytes(),
                b"FIELDS",
                count.as_bytes(),
            ],
            Self::Persist => &[b"HPERSIST", key.name, b"FIELDS", count.as_bytes()],
        };
        call.keys.journal([head, names].concat());
    }
}

/// A key whose type is checked before the other arguments, as Redis does for most of these.
fn hash_key<'a>(call: &mut Call<'a, '_>) -> Outcome<Key<'a>> {
    let key = call.key()?;
    call.keys.get::<Hash>(key)?;
    Ok(key)
}

fn hexpire(call: &mut Call, unit: Unit) -> Outcome {
    let key = hash_key(call)?;
    let deadline = parse_deadline(call, unit)?;
    let (names, condition) = parse_expire_options(call)?;
    let action = Action::until(call, deadline);
    call.reply.array(names.len());
    action.apply(call, key, names, |reply, field| {
        let answer = match field {
            None => NO_FIELD,
            Some(field)
                if condition
                    .is_some_and(|condition| !condition.allows(field.deadline, deadline)) =>
            {
                REFUSED
            }
            Some(_) if action == Action::Delete => DELETED,
            Some(_) => CHANGED,
        };
        reply.integer(answer);
        answer >= CHANGED
    })
}

fn hpersist(call: &mut Call) -> Outcome {
    let key = hash_key(call)?;
    let names = parse_only_fields(call)?;
    call.reply.array(names.len());
    Action::Persist.apply(call, key, names, |reply, field| {
        let answer = field.map_or(NO_FIELD, |field| {
            field.deadline.map_or(NO_DEADLINE, |_| CHANGED)
        });
        reply.integer(answer);
        answer == CHANGED
    })
}

fn httl(call: &mut Call, unit: Unit) -> Outcome {
    let key = call.key()?;
    let names = parse_only_fields(call);
    let now = call.keys.now();
    let in_unit = |deadline: i64| match unit {
        Unit::Seconds => (deadline - now).saturating_add(999) / 1000,
        Unit::Milliseconds => deadline - now,
        Unit::UnixSeconds => deadline.saturating_add(999) / 1000,
        Unit::UnixMilliseconds => deadline,
    };
    read(call.keys, key, |hash| {
        let names = names?;
        call.reply.array(names.len());
        hash.get_all(names, |field| {
            call.reply.integer(field.map_or(NO_FIELD, |field| {
                field.deadline.map_or(NO_DEADLINE, in_unit)
            }))
        });
        Ok(())
    })?
}

fn hgetdel(call: &mut Call) -> Outcome {
    let key = hash_key(call)?;
    let names = parse_only_fields(call)?;
    call.reply.array(names.len());
    Action::Delete.apply(call, key, names, |reply, field| {
        write_optional(reply, field.map(|field| field.value));
        true
    })
}

fn hgetex(call: &mut Call) -> Outcome {
    let key = hash_key(call)?;
    let Options { fields, ttl, .. } = Options::parse(call, false)?;
    let action = match ttl {
        Some(Ttl::Until(deadline)) => Action::until(call, deadline),
        _ => Action::Persist,
    };
    call.reply.array(fields.len());
    action.apply(call, key, fields, |reply, field| {
        write_optional(reply, field.map(|field| field.value));
        ttl.is_some()
            && (action != Action::Persist || field.is_some_and(|field| field.deadline.is_some()))
    })
}

fn hsetex(call: &mut Call) -> Outcome {
    let key = call.key()?;
    let Options {
        fields,
        ttl,
        must_exist,
    } = Options::parse(call, true)?;
    let packing = call.keys.settings.packing;
    let names = fields.pairs().map(|(name, _)| name);
    let action = match ttl {
        Some(Ttl::Until(deadline)) => Some(Action::until(call, deadline)),
        _ => None,
    };
    let mut kept = Vec::new();
    let changes = edit(call.keys, key, HSET, |hash| {
        let mut is_refused = false;
        if must_exist.is_some() || ttl == Some(Ttl::Keep) {
            hash.view().get_all(names.clone(), |field| {
                is_refused |= must_exist.is_some_and(|wanted| field.is_some() != wanted);
                if ttl == Some(Ttl::Keep) {
                    kept.push(field.and_then(|field| field.deadline));
                }
            });
        } else {
            hash.view().prefetch_all(names.clone());
        }
        if is_refused {
            return Ok(0);
        }
        let stored = fields.pairs().enumerate().map(|(index, (name, value))| {
            let deadline = match action {
                Some(Action::ExpireAt(deadline)) => Some(deadline),
                _ => kept.get(index).copied().flatten(),
            };
            field(name, value, deadline)
        });
        hash.set_all(stored, packing);
        Ok(fields.len() / 2)
    })?;
    call.reply.integer(changes > 0);
    if changes == 0 {
        return Ok(());
    }
    call.is_journalled = true;
    if call.keys.effects().is_some() {
        call.keys.journal(
            [&b"HSET"[..], key.name]
                .into_iter()
                .chain(fields)
                .collect::<Vec<_>>(),
        );
    }
    for (name, deadline) in names.clone().zip(kept) {
        if let Some(deadline) = deadline {
            Action::ExpireAt(deadline).journal(call, key, &[name]);
        }
    }
    match action {
        // The fields have their deadline already, but Redis announces and counts that apart.
        Some(action @ Action::ExpireAt(_)) => {
            edit(call.keys, key, HEXPIRE, |_| Ok(changes))?;
            action.journal(call, key, &names.collect::<Names>());
            Ok(())
        }
        Some(action) => action.apply(call, key, names, |_, _| true),
        None => Ok(()),
    }
}
