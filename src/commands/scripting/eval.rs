//! Running a script or a function as one transaction.

use crate::commands::prelude::*;
use crate::dispatch::admission::ScriptGate;
use crate::dispatch::client_state::{ClientState, Nesting};
use crate::dispatch::execute::{invoke, note_unknown, write_error};
use crate::dispatch::locking::add_to_scope;
use crate::dispatch::permission::refusal;
use crate::dispatch::scripts::{self, NO_SCRIPT};
use crate::dispatch::spec::Resolved;
use crate::keyspace::Scope;
use crate::metrics::Count;
use crate::script::{Intent, Invocation, ScriptError, ScriptFlags, ScriptLimits, Sent, Sha};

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
    "fcall" -3 [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS MAY_WRITE RUNS_COMMANDS RUNS_FUNCTION] [ANY_KEYS] fcall,
        "function numkeys [key ...] [arg ...]" "Runs a function as one transaction.";
    "fcall_ro" -3 [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS RUNS_COMMANDS RUNS_FUNCTION] [READ_KEYS] fcall,
        "function numkeys [key ...] [arg ...]" "Runs a function that has the flag `no-writes`.";
};

/// The keys and the other arguments.
fn split_arguments<'a>(call: &Call<'a, '_>, key_count: i64) -> Outcome<(Args<'a>, Args<'a>)> {
    ensure(
        key_count <= call.args.len() as i64,
        "Number of keys can't be greater than number of args",
    )?;
    let key_count = usize::try_from(key_count).map_err(|_| "Number of keys can't be negative")?;
    Ok((call.args.first(key_count), call.args.after(key_count)))
}

fn eval(call: &mut Call) -> Outcome {
    ensure(
        !call.client.debugs_scripts,
        "The Lua debugger is not supported, so the script was not run. Send SCRIPT DEBUG NO to run scripts for real.",
    )?;
    let name = call.word()?;
    if call.command.is(Flags::RUNS_SHA) && name.len() != Sha::DIGITS {
        return Err(NO_SCRIPT.into());
    }
    let key_count = call.integer()?;
    let (keys, arguments) = split_arguments(call, key_count)?;
    scripts::find(call.client, call.command, call.request)?;
    // Taking it, rather than cloning it, spares threads a count that they all write to.
    let script = call.client.script.take().expect("it has just been found");
    let scripts = &call.client.node.scripts;
    scripts.cache.note_use(&script);
    let invocation = Invocation {
        code: &script,
        keys,
        arguments,
        limits: ScriptLimits::of(&call.client.config),
    };
    let outcome = run(call, script.flags, |reply, dispatch| {
        scripts.with_engine(|engine| engine.run(invocation, reply, dispatch))
    });
    call.client.script = Some(script);
    outcome
}

fn fcall(call: &mut Call) -> Outcome {
    let functions = &call.client.node.scripts.functions;
    let function = functions.find(call.word()?).ok_or("Function not found")?;
    let key_count = call.integer().map_err(|_| "Bad number of keys provided")?;
    let (keys, arguments) = split_arguments(call, key_count)?;
    let invocation = Invocation {
        code: &function,
        keys,
        arguments,
        limits: ScriptLimits::of(&call.client.config),
    };
    let request = call.request;
    run(call, function.flags, |reply, dispatch| {
        functions.call(request, invocation, reply, dispatch)
    })
}

/// Gives `start` the reply, and a way to run commands under the call's locks.
#[inline(always)]
fn run(
    call: &mut Call,
    flags: ScriptFlags,
    start: impl FnOnce(&mut Reply, &mut dyn FnMut(Sent, &mut Reply)) -> Result<(), ScriptError>,
) -> Outcome {
    let mut gate = ScriptGate::open(
        call.client,
        call.command,
        call.request,
        flags,
        call.keys.now(),
    )?;
    call.is_journalled = true;
    if call.client.nesting == Nesting::None {
        call.client.outer_command = call.command.name;
    }
    let Call {
        keys,
        client,
        handlers,
        reply,
        ..
    } = call;
    let own_db = keys.settings.db_index;
    let nesting = std::mem::replace(&mut client.nesting, Nesting::Script);
    let outcome = start(reply, &mut |sent, reply| {
        let request = sent.request;
        if sent.intent == Intent::Check {
            return answer_check(client, request, reply);
        }
        let Some(command) = client.catalog.resolve(request) else {
            note_unknown(client, request);
            return write_error(
                reply,
                client,
                "ERR Unknown Redis command called from script",
            );
        };
        if let Err(error) = gate.admit(client, command, request, sent.progress, keys.now()) {
            client.stats.count(command.id, Count::Rejected, 1);
            return write_error(reply, client, error);
        }
        let resolved = Resolved::new(command, request);
        if keys.roams() {
            let mut scope = Scope::default();
            add_to_scope(&mut scope, client, &resolved);
            keys.add_locks_for(&scope);
        }
        client.tick = sent.tick;
        _ = invoke(handlers, &resolved, keys, reply, client);
    });
    keys.settings.db_index = own_db;
    client.nesting = nesting;
    Ok(outcome?)
}

#[cold]
fn answer_check(client: &ClientState, request: Args, reply: &mut Reply) {
    match client.catalog.resolve(request) {
        None => write_error(
            reply,
            client,
            "ERR Invalid command passed to redis.acl_check_cmd()",
        ),
        Some(command) if !command.takes(request.len()) => write_error(
            reply,
            client,
            "ERR Wrong number of args for redis.acl_check_cmd()",
        ),
        Some(command) => reply.integer(refusal(&client.user, command, request).is_none()),
    }
}
