//! Choosing a role, and starting a replica's sync.

use std::time::{Duration, Instant};

use crate::commands::connection::checked_name;
use crate::commands::prelude::*;
use crate::config::Endpoint;
use crate::dispatch::interruption::{Interruption, SyncRequest};
use crate::node::FailoverPlan;
use crate::peers::{COMPACT_CAPABILITY, Failover, LinkPhase, NODE_CAPABILITY, checked_id};
use crate::text::parse_digits;

pub const ROWS: &[Row] = rows! {
    "replicaof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING LOCKS_ALL BARRIER] [] replicaof, "<host port | NO ONE>" "Follows a primary, or becomes one.";
    "slaveof" 3 [ADMIN NOSCRIPT STALE NO_ASYNC_LOADING LOCKS_ALL BARRIER] [] replicaof, "<host port | NO ONE>" "The same as REPLICAOF.";
    "failover" -1 [ADMIN NOSCRIPT STALE LOCKS_ALL BARRIER] [] failover,
        "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]" "Changes places with a replica, without losing a write.";
    "role" 1 [NOSCRIPT LOADING STALE FAST DANGEROUS] [] role, "" "Says whether the server is a primary or a replica.";
    "replconf" -1 [ADMIN NOSCRIPT LOADING STALE ALLOW_BUSY] [] replconf, "[option value ...]" "A replica describes itself.";
    "psync" -3 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI LOCKS_ALL BARRIER] [] sync, "replicationid offset [FAILOVER]" "A replica asks for the stream from an offset.";
    "sync" 1 [ADMIN NOSCRIPT NO_ASYNC_LOADING NO_MULTI] [] sync, "" "A replica asks for all data, and then the stream.";
};

fn replicaof(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let host = call.word()?;
    let port = call.word()?;
    ensure(
        *node.peers.failover.lock() == Failover::None,
        "REPLICAOF not allowed while failing over.",
    )?;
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

fn parse_plan(call: &mut Call) -> Outcome<FailoverPlan> {
    let mut plan = FailoverPlan::default();
    while let Some(keyword) = call.keyword() {
        match &*keyword {
            b"TIMEOUT" if plan.deadline.is_none() => {
                let milliseconds = call.integer()?;
                ensure(milliseconds > 0, "FAILOVER timeout must be greater than 0")?;
                plan.deadline =
                    Some(Instant::now() + Duration::from_millis(milliseconds.cast_unsigned()));
            }
            b"TO" if plan.target.is_none() => {
                let host = String::from_utf8_lossy(call.word()?).into();
                plan.target = Some(Endpoint {
                    host,
                    port: call.integer()?.try_into().unwrap_or(0),
                });
            }
            b"FORCE" if !plan.is_forced => plan.is_forced = true,
            _ => return Err(CommandError::Syntax.into()),
        }
    }
    Ok(plan)
}

fn failover(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let is_under_way = *node.peers.failover.lock() != Failover::None;
    call.keys.commit_effects();
    if call.args.len() == 1 && call.accept("ABORT") {
        ensure(is_under_way, "No failover in progress.")?;
        node.abort_failover("FAILOVER ABORT was sent");
        call.reply.ok();
        return Ok(());
    }
    let plan = parse_plan(call)?;
    let replicas = node.peers.replicas.lock().clone();
    ensure(!is_under_way, "FAILOVER already in progress.")?;
    ensure(
        node.config().replicaof.is_none(),
        "FAILOVER is not valid when server is a replica.",
    )?;
    ensure(
        !replicas.is_empty(),
        "FAILOVER requires connected replicas.",
    )?;
    ensure(
        !plan.is_forced || (plan.deadline.is_some() && plan.target.is_some()),
        "FAILOVER with force option requires both a timeout and target HOST and IP.",
    )?;
    if let Some(target) = &plan.target {
        let replica = replicas
            .iter()
            .find(|replica| replica.endpoint() == *target)
            .ok_or("FAILOVER target HOST and PORT is not a replica.")?;
        ensure(
            replica.progress.lock().is_online,
            "FAILOVER target replica is not online.",
        )?;
    }
    node.start_failover(plan);
    call.reply.ok();
    Ok(())
}

fn role(call: &mut Call) -> Outcome {
    let node = call.client.node;
    let reply = &mut *call.reply;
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
                if let Some(id) = value.strip_prefix(NODE_CAPABILITY.as_bytes()) {
                    capabilities.node_id = checked_id(id);
                }
                if let Some(version) = value
                    .strip_prefix(COMPACT_CAPABILITY.as_bytes())
                    .and_then(parse_digits)
                {
                    capabilities.newest_compact = capabilities.newest_compact.max(version as u32);
                }
            }
            b"RDB-ONLY" => capabilities.wants_only_snapshot = integer(value)? == 1,
            b"RDB-FILTER-ONLY" => {
                let wants_functions = value.eq_ignore_ascii_case(b"functions");
                if !wants_functions && !value.is_empty() {
                    return Err(
                        format!("Unsupported rdb-filter-only option: {}", echo(value)).into(),
                    );
                }
                capabilities.skips_keys = true;
                capabilities.skips_functions = !wants_functions;
            }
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
    let capabilities = call.client.capabilities.as_deref();
    ensure(
        !capabilities.is_some_and(|wishes| wishes.skips_keys && !wishes.wants_only_snapshot),
        "Filtered replica requires RDB only",
    )?;
    let node = call.client.node;
    if let Some((id, _)) = &resume
        && call.accept("FAILOVER")
    {
        ensure(
            node.config().replicaof.is_some(),
            "PSYNC FAILOVER can't be sent to a master.",
        )?;
        ensure(
            id.eq_ignore_ascii_case(node.keyspace.journal.history().id.as_bytes()),
            "PSYNC FAILOVER replid must match my replid.",
        )?;
        tracing::info!("Becoming a primary, as the old one has asked");
        node.follow(None);
    }
    ensure(
        *node.peers.failover.lock() == Failover::None,
        CommandError::Coded("NOMASTERLINK Can't SYNC while failing over"),
    )?;
    let has_data =
        node.config().replicaof.is_none() || node.peers.uplink.lock().phase == LinkPhase::Connected;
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
