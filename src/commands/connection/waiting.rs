//! Waiting for replicas and logs to have a connection's writes.

use crate::commands::deadline::timeout_in_milliseconds;
use crate::commands::prelude::*;
use crate::dispatch::interruption::{Interruption, Waiting};

pub const ROWS: &[Row] = rows! {
    "wait" 3 [BLOCKING] [] wait, "numreplicas timeout" "Waits until replicas have the connection's writes.";
    "waitaof" 4 [BLOCKING] [] waitaof, "numlocal numreplicas timeout" "Waits until the connection's writes are synced to logs.";
};

fn start_waiting(call: &mut Call, local: Option<bool>, replicas: i64) -> Outcome {
    let waiting = Waiting {
        mark: call.keys.pending.mark(&call.client.node.keyspace.journal),
        local,
        replicas,
        timeout: timeout_in_milliseconds(call)?,
    };
    let node = call.client.node;
    let config = &call.client.config;
    if config.replicaof.is_some() {
        let name = call.command.title();
        return Err(format!("{name} cannot be used with replica instances. Please also note that writes to replicas are just local and are not propagated.").into());
    }
    ensure(
        local != Some(true) || config.appendonly,
        "WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
    )?;
    if waiting.is_over(node) || !call.client.may_block() {
        waiting.answer(node, call.reply);
        return Ok(());
    }
    if local.is_some() {
        node.persistence.log.request_sync();
    }
    node.keyspace
        .journal
        .signal_replicas(&["REPLCONF", "GETACK", "*"]);
    call.client.interrupt(Interruption::Wait(waiting));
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
