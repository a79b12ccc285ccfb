//! Expiry times.

use crate::commands::deadline::{Unit, apply_ttl};
use crate::commands::prelude::*;
use crate::keyspace::Ttl;

pub const ROWS: &[Row] = rows! {
    "expire" -3 [WRITE FAST] [CHANGE] |call| expire(call, Unit::Seconds),
        "key seconds [NX | XX | GT | LT]" "Makes a key expire in some seconds.";
    "pexpire" -3 [WRITE FAST] [CHANGE] |call| expire(call, Unit::Milliseconds),
        "key milliseconds [NX | XX | GT | LT]" "Makes a key expire in some milliseconds.";
    "expireat" -3 [WRITE FAST] [CHANGE] |call| expire(call, Unit::UnixSeconds),
        "key unix-time-seconds [NX | XX | GT | LT]" "Makes a key expire at a time in seconds.";
    "pexpireat" -3 [WRITE FAST] [CHANGE] |call| expire(call, Unit::UnixMilliseconds),
        "key unix-time-milliseconds [NX | XX | GT | LT]" "Makes a key expire at a time in milliseconds.";
    "persist" 2 [WRITE FAST] [CHANGE] persist, "key" "Removes a key's expiry time.";
    "ttl" 2 [READONLY FAST] [READ] |call| ttl(call, Unit::Seconds), "key" "Returns the seconds that a key has left.";
    "pttl" 2 [READONLY FAST] [READ] |call| ttl(call, Unit::Milliseconds), "key" "Returns the milliseconds that a key has left.";
    "expiretime" 2 [READONLY FAST] [READ] |call| ttl(call, Unit::UnixSeconds), "key" "Returns a key's expiry time in seconds.";
    "pexpiretime" 2 [READONLY FAST] [READ] |call| ttl(call, Unit::UnixMilliseconds), "key" "Returns a key's expiry time in milliseconds.";
};

fn expire(call: &mut Call, unit: Unit) -> Outcome {
    let key = call.key()?;
    let amount = call.word()?;
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for word in call.args {
        match &*Keyword::new(word) {
            b"NX" => nx = true,
            b"XX" => xx = true,
            b"GT" => gt = true,
            b"LT" => lt = true,
            _ => return Err(format!("Unsupported option {}", echo(word)).into()),
        }
    }
    ensure(
        !(nx && (xx || gt || lt)),
        "NX and XX, GT or LT options at the same time are not compatible",
    )?;
    ensure(
        !(gt && lt),
        "GT and LT options at the same time are not compatible",
    )?;
    let new = unit.deadline(call, integer(amount)?)?;
    let proceeds = call
        .keys
        .lookup(key)
        .is_some_and(|item| match item.deadline() {
            Some(old) => !(nx || (gt && new <= old) || (lt && new >= old)),
            None => !(xx || gt),
        });
    if proceeds {
        apply_ttl(call, key, Ttl::Until(new));
    }
    call.reply.integer(proceeds);
    Ok(())
}

fn persist(call: &mut Call) -> Outcome {
    let key = call.key()?;
    call.reply.integer(
        call.keys
            .lookup(key)
            .is_some_and(|item| item.deadline().is_some()),
    );
    apply_ttl(call, key, Ttl::Clear);
    Ok(())
}

fn ttl(call: &mut Call, unit: Unit) -> Outcome {
    let key = call.key()?;
    let now = call.keys.now();
    let seconds = |milliseconds: i64| milliseconds / 1000 + i64::from(milliseconds % 1000 >= 500);
    call.reply.integer(
        match (call.keys.peek(key).map(|item| item.deadline()), unit) {
            (None, _) => -2,
            (Some(None), _) => -1,
            (Some(Some(deadline)), Unit::Seconds) => seconds(deadline.max(now) - now),
            (Some(Some(deadline)), Unit::Milliseconds) => deadline.max(now) - now,
            (Some(Some(deadline)), Unit::UnixSeconds) => seconds(deadline),
            (Some(Some(deadline)), Unit::UnixMilliseconds) => deadline,
        },
    );
    Ok(())
}
