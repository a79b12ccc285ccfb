//! Running a script as one transaction.

use crate::commands::prelude::*;
use crate::dispatch::admission::ScriptGate;
use crate::dispatch::client_state::Nesting;
use crate::dispatch::execute::{invoke, note_unknown, write_error};
use crate::dispatch::locking::add_to_scope;
use crate::dispatch::scripts::{self, NO_SCRIPT};
use crate::keyspace::Scope;
use crate::metrics::Count;
use crate::script::{Invocation, Progress, Sha};

const ANY_KEYS: Keys = counted(2, EXCHANGE.rights);
const READ_KEYS: Keys = counted(2, READ.rights);

pub const ROWS: &[Row] = rows! {
    "eval" -3 [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_WRITE RUNS_COMMANDS RUNS_SOURCE] [ANY_KEYS] eval,
        "script numkeys [key ...] [arg ...]" "Runs a Lua script as one transaction.";
    "evalsha" -3 [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_WRITE RUNS_COMMANDS RUNS_SHA] [ANY_KEYS] eval,
        "sha1 numkeys [key ...] [arg ...]" "Runs a cached script.";
    "eval_ro" -3 [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS RUNS_COMMANDS RUNS_SOURCE] [READ_KEYS] eval,
        "script numkeys [key ...] [arg ...]" "Runs a script that may not write.";
    "evalsha_ro" -3 [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS RUNS_COMMANDS RUNS_SHA] [READ_KEYS] eval,
        "sha1 numkeys [key ...] [arg ...]" "Runs a cached script that may not write.";
};

fn eval(call: &mut Call) -> Outcome {
    ensure(
        !call.client.debugs_scripts,
        "The Lua debugger is not supported, so the script was not run. Send SCRIPT DEBUG NO to run scripts for real.",
    )?;
    let name = call.word()?;
    ensure(
        !call.command.is(Flags::RUNS_SHA) || name.len() == Sha::DIGITS,
        NO_SCRIPT,
    )?;
    let key_count = call.integer()?;
    ensure(
        key_count <= call.args.len() as i64,
        "Number of keys can't be greater than number of args",
    )?;
    let key_count = usize::try_from(key_count).map_err(|_| "Number of keys can't be negative")?;
    let flags = scripts::find(call.client, call.command, call.request)?.flags;
    let mut gate = ScriptGate::open(
        call.client,
        call.command,
        call.request,
        flags,
        call.keys.now(),
    )?;
    // Taking it, rather than cloning it, spares threads a count that they all write to.
    let script = call.client.script.take().ok_or(NO_SCRIPT)?;
    let node = call.client.node;
    node.scripts.cache.note_use(&script);
    let invocation = Invocation {
        script: &script,
        keys: call.args.first(key_count),
        arguments: call.args.after(key_count),
        limits: scripts::limits(&call.client.config),
    };

    call.is_journalled = true;
    let Call {
        keys,
        client,
        handlers,
        reply,
        ..
    } = call;
    let own_db = keys.settings.db_index;
    let nesting = std::mem::replace(&mut client.nesting, Nesting::Script);
    let dispatch = |request: Args, reply: &mut Reply, progress: &Progress, tick: u64| {
        let Some(command) = client.catalog.resolve(request) else {
            note_unknown(client, request);
            return write_error(
                reply,
                client,
                "ERR Unknown Redis command called from script",
            );
        };
        if let Err(error) = gate.admit(client, command, request, progress, keys.now()) {
            client.stats.count(command.id, Count::Rejected, 1);
            return write_error(reply, client, error);
        }
        if keys.roams() {
            let mut scope = Scope::default();
            add_to_scope(&mut scope, client, command, request);
            keys.add_locks_for(&scope);
        }
        client.tick = tick;
        _ = invoke(handlers, command, request, keys, reply, client);
    };
    let outcome = node
        .scripts
        .with_engine(|engine| engine.run(invocation, reply, dispatch));
    keys.settings.db_index = own_db;
    client.nesting = nesting;
    client.script = Some(script);
    Ok(outcome?)
}
