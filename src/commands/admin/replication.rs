//! Choosing a role, and starting a replica's sync.

use crate::commands::connection::checked_name;
use crate::commands::prelude::*;
use crate::config::Endpoint;
use crate::dispatch::interruption::Interruption;
use crate::dispatch::interruption::SyncRequest;
use crate::peers::COMPACT_CAPABILITY;
use crate::peers::LinkPhase;
use crate::text::parse_digits;

pub const ROWS: &[Row] = rows! {
    "replicaof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING LOCKS_ALL BARRIER] [] replicaof, "<host port | NO ONE>" "Follows a primary, or becomes one.";
    "slaveof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING LOCKS_ALL BARRIER] [] replicaof, "<host port | NO ONE>" "The same as REPLICAOF.";
    "role" 1 [NOSCRIPT LOADING STALE FAST DANGEROUS] [] role, "" "Says whether the server is a primary or a replica.";
    "replconf" -1 [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY] [] replconf, "[option value ...]" "A replica describes itself.";
    "psync" -3 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI] [] sync, "replicationid offset" "A replica asks for the stream from an offset.";
    "sync" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI] [] sync, "" "A replica asks for all data, and then the stream.";
};

fn replicaof(call: &mut Call) -> Outcome {
    let (node, host, port) = (call.client.node, call.word()?, call.word()?);
    let is_promotion = host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one");
    let primary = (!is_promotion)
        .then(|| Endpoint::new(host, port))
        .transpose()
        .map_err(|reason| reason.to_string())?;
    if primary == node.config().replicaof && !node.peers.uplink.lock().is_halted {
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
    call.keys.commit_effects();
    node.follow(primary);
    call.reply.ok();
    Ok(())
}

fn role(call: &mut Call) -> Outcome {
    let (node, reply) = (call.client.node, &mut *call.reply);
    let offset = node.keyspace.journal.mark().stream;
    if let Some(primary) = &node.config().replicaof {
        let phase = node.peers.uplink.lock().phase;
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
    let mut replicas = node.peers.replicas.lock().clone();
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

fn replconf(call: &mut Call) -> Outcome {
    ensure(call.args.len().is_multiple_of(2), CommandError::Syntax)?;
    let capabilities = call.client.capabilities.get_or_insert_default();
    for (option, value) in call.args.pairs() {
        match &*Keyword::new(option) {
            b"LISTENING-PORT" => {
                capabilities.port = integer(value)?
                    .try_into()
                    .map_err(|_| CommandError::NotInteger)?
            }
            b"IP-ADDRESS" => capabilities.ip = Some(checked_name("An address", value)?),
            b"CAPA" => {
                capabilities.takes_eof_mark |= value.eq_ignore_ascii_case(b"eof");
                capabilities.takes_new_id |= value.eq_ignore_ascii_case(b"psync2");
                if let Some(version) = value
                    .strip_prefix(COMPACT_CAPABILITY.as_bytes())
                    .and_then(parse_digits)
                {
                    capabilities.newest_compact = capabilities.newest_compact.max(version as u32);
                }
            }
            b"RDB-ONLY" => capabilities.wants_only_snapshot = integer(value)? == 1,
            // Only a replica's link has a use for these, and they get no reply.
            b"ACK" | b"GETACK" => return Ok(()),
            b"VERSION" => {
                capabilities.takes_valkey = value
                    .split(|&byte| byte == b'.')
                    .next()
                    .and_then(parse_digits)
                    >= Some(9)
            }
            // Wishes that a replica can do without.
            b"RDB-NO-COMPRESS" | b"RDB-NO-CHECKSUM" => {}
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
    let has_data = call.client.config.replicaof.is_none()
        || call.client.node.peers.uplink.lock().phase == LinkPhase::Connected;
    ensure(
        has_data,
        CommandError::Coded("NOMASTERLINK Can't SYNC while not connected with my master"),
    )?;
    let capabilities = *call.client.capabilities.take().unwrap_or_default();
    call.client.interrupt(Interruption::Sync(SyncRequest {
        capabilities,
        resume,
    }));
    Ok(())
}
