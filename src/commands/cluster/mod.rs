//! A cluster of one primary that owns every slot, with its replicas, for clients that want one.

mod slots;
mod topology;

use crate::commands::container::{bare, help};
use crate::commands::prelude::*;

pub const FAMILY: Family = Family {
    group: Group::new("Cluster clients", "cluster", Categories::empty()),
    rows: &[CONTAINER, topology::ROWS, slots::ROWS, REFUSED],
};

const CONTAINER: &[Row] = rows! {
    "cluster" -2 [] [] bare, "" "Describes the server as a cluster of one primary. Needs `cluster-enabled`.";
    "cluster|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const REFUSED: &[Row] = rows! {
    "cluster|addslots" -3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "slot [slot ...]" "Fails, as there is no cluster bus.";
    "cluster|addslotsrange" -4 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "start end [start end ...]" "Fails, as there is no cluster bus.";
    "cluster|bumpepoch" 2 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "" "Fails, as there is no cluster bus.";
    "cluster|delslots" -3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "slot [slot ...]" "Fails, as there is no cluster bus.";
    "cluster|delslotsrange" -4 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "start end [start end ...]" "Fails, as there is no cluster bus.";
    "cluster|failover" -2 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "[FORCE | TAKEOVER]" "Fails. Send FAILOVER to the primary.";
    "cluster|flushslots" 2 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "" "Fails, as there is no cluster bus.";
    "cluster|forget" 3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "node-id" "Fails, as there is no cluster bus.";
    "cluster|meet" -4 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "ip port [cluster-bus-port]" "Fails, as there is no cluster bus.";
    "cluster|migration" -4 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "action arg [arg ...]" "Fails, as there is no cluster bus.";
    "cluster|replicate" 3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "node-id" "Fails. Use REPLICAOF.";
    "cluster|reset" -2 [ADMIN NOSCRIPT STALE] [] refuse, "[HARD | SOFT]" "Fails, as there is no cluster bus.";
    "cluster|saveconfig" 2 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "" "Fails. Use CONFIG REWRITE.";
    "cluster|set-config-epoch" 3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "config-epoch" "Fails, as there is no cluster bus.";
    "cluster|setslot" -4 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "slot state [node-id]" "Fails, as there is no cluster bus.";
    "cluster|syncslots" -3 [ADMIN STALE NO_ASYNC_LOADING] [] refuse, "action [arg ...]" "Fails, as there is no cluster bus.";
};

pub fn ensure_enabled(call: &Call) -> Outcome {
    ensure(
        call.client.config.cluster_enabled,
        "This instance has cluster support disabled",
    )
}

fn refuse(call: &mut Call) -> Outcome {
    ensure_enabled(call)?;
    Err(format!(
        "{} is not supported: Tallybit is a cluster of one primary that owns every slot, and cannot join or reshard. \
         Use REPLICAOF and FAILOVER for replicas",
        call.command.title()
    )
    .into())
}
