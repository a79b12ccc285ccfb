//! Choosing a role, starting a replica's sync, and waiting for replicas.

use super::clients::checked_name;
use super::deadline::timeout_in_milliseconds;
use crate::command::call::{Call, Keyword, integer};
use crate::command::caller::{Interruption, SyncRequest, Waiting};
use crate::command::error::{CommandError, Outcome, echo, ensure};
use crate::command::row::*;
use crate::config::Endpoint;
use crate::state::{COMPACT_CAPABILITY, LinkPhase};

pub const ROWS: &[Command] = rows! {
    "replicaof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING WHOLE BARRIER] [] replicaof, "<host port | NO ONE>" "Follows a primary, or becomes one.";
    "slaveof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING WHOLE BARRIER] [] replicaof, "<host port | NO ONE>" "The same as REPLICAOF.";
    "role" 1 [NOSCRIPT LOADING STALE FAST DANGEROUS] [] role, "" "Says whether the server is a primary or a replica.";
    "replconf" -1 [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY] [] replconf, "[option value ...]" "A replica describes itself.";
    "psync" -3 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI] [] sync, "replicationid offset" "A replica asks for the stream from an offset.";
    "sync" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI] [] sync, "" "A replica asks for all data, and then the stream.";
};

pub const WAIT_ROWS: &[Command] = rows! {
    "wait" 3 [BLOCKING] [] wait, "numreplicas timeout" "Waits until replicas have the connection's writes.";
    "waitaof" 4 [BLOCKING] [] waitaof, "numlocal numreplicas timeout" "Waits until the connection's writes are synced to logs.";
};

fn replicaof(call: &mut Call) -> Outcome {
    let (state, host, port) = (call.caller.state, call.word()?, call.word()?);
    let is_promotion = host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one");
    let primary = (!is_promotion)
        .then(|| Endpoint::new(host, port))
        .transpose()
        .map_err(|reason| reason.to_string())?;
    if primary == state.config().replicaof && !state.links.uplink.lock().is_halted {
        call.reply.status(if is_promotion {
            "OK"
        } else {
            "OK Already connected to specified master"
        });
        return Ok(());
    }
    match &primary {
        Some(primary) => tracing::info!("Becoming a replica of {}:{}", primary.host, primary.port),
        None => tracing::info!("Becoming a primary"),
    }
    // Earlier writes of the same transaction belong to the old role's history.
    call.db.commit();
    state.follow(primary);
    call.reply.ok();
    Ok(())
}

fn role(call: &mut Call) -> Outcome {
    let (state, reply) = (call.caller.state, &mut *call.reply);
    let offset = state.keyspace.journal.mark().stream;
    if let Some(primary) = &state.config().replicaof {
        let phase = state.links.uplink.lock().phase;
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&primary.host);
        reply.integer(primary.port);
        reply.bulk(format!("{phase:?}").to_lowercase());
        reply.integer(if phase == LinkPhase::Connected {
            offset.cast_signed()
        } else {
            -1
        });
        return Ok(());
    }
    let mut replicas = state.links.replicas.lock().clone();
    replicas.retain(|replica| replica.progress.lock().is_online);
    reply.array(3);
    reply.bulk("master");
    reply.integer(offset);
    reply.array(replicas.len());
    for replica in replicas {
        reply.bulks([
            replica.ip.clone(),
            replica.port.to_string(),
            replica.progress.lock().applied.to_string(),
        ]);
    }
    Ok(())
}

fn start_waiting(call: &mut Call, local: Option<bool>, replicas: i64) -> Outcome {
    let waiting = Waiting {
        mark: call.db.ledger.mark,
        local,
        replicas,
        timeout: timeout_in_milliseconds(call)?,
    };
    let (state, config) = (call.caller.state, &call.caller.config);
    if config.replicaof.is_some() {
        let name = call.command.title();
        return Err(format!("{name} cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.").into());
    }
    ensure(
        local != Some(true) || config.appendonly,
        "WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
    )?;
    if waiting.is_over(state) || !call.caller.may_block() {
        waiting.answer(state, call.reply);
        return Ok(());
    }
    if local.is_some() {
        state.persistence.log.request_sync();
    }
    state
        .keyspace
        .journal
        .signal_replicas(&["REPLCONF", "GETACK", "*"]);
    call.caller.interrupt(Interruption::Wait(waiting));
    Ok(())
}

fn wait(call: &mut Call) -> Outcome {
    let replicas = call.integer()?;
    start_waiting(call, None, replicas)
}

fn waitaof(call: &mut Call) -> Outcome {
    let local = call.integer()?;
    ensure(
        matches!(local, 0 | 1),
        "value is out of range, value must between 0 and 1",
    )?;
    let replicas = call.at_least(0, "value is out of range, must be positive")?;
    start_waiting(call, Some(local == 1), replicas as i64)
}

fn replconf(call: &mut Call) -> Outcome {
    ensure(call.args.len().is_multiple_of(2), CommandError::Syntax)?;
    let introduction = call.caller.introduction.get_or_insert_default();
    for (option, value) in call.args.pairs() {
        match &*Keyword::new(option) {
            b"LISTENING-PORT" => {
                introduction.port = integer(value)?
                    .try_into()
                    .map_err(|_| CommandError::NotInteger)?
            }
            b"IP-ADDRESS" => introduction.ip = Some(checked_name("An address", value)?),
            b"CAPA" => {
                introduction.takes_eof_mark |= value.eq_ignore_ascii_case(b"eof");
                introduction.takes_new_id |= value.eq_ignore_ascii_case(b"psync2");
                introduction.takes_compact |= value == COMPACT_CAPABILITY.as_bytes();
            }
            b"RDB-ONLY" => introduction.wants_only_snapshot = integer(value)? == 1,
            // Only a replica's link has a use for these, and they get no reply.
            b"ACK" | b"GETACK" => return Ok(()),
            // Valkey's version, and wishes about compression and checksums that a replica can do without.
            b"VERSION" | b"RDB-NO-COMPRESS" | b"RDB-NO-CHECKSUM" => {}
            _ => return Err(format!("Unrecognized REPLCONF option: {}", echo(option)).into()),
        }
    }
    call.reply.ok();
    Ok(())
}

fn sync(call: &mut Call) -> Outcome {
    let resume = call
        .args
        .next()
        .map(|id| call.integer().map(|offset| (id.to_vec(), offset)))
        .transpose()?;
    let has_data = call.caller.config.replicaof.is_none()
        || call.caller.state.links.uplink.lock().phase == LinkPhase::Connected;
    ensure(
        has_data,
        CommandError::Coded("NOMASTERLINK Can't SYNC while not connected with my master"),
    )?;
    let introduction = *call.caller.introduction.take().unwrap_or_default();
    call.caller.interrupt(Interruption::Sync(SyncRequest {
        introduction,
        resume,
    }));
    Ok(())
}
