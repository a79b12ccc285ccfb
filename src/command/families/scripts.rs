//! Running Lua scripts. A script has every shard, since it may use keys that it does not declare.

use super::container::{bare, help};
use crate::command::admission::{admit_write, log_bytes};
use crate::command::call::{Call, invoke, write_error};
use crate::command::caller::{Caller, Nesting, Origin};
use crate::command::catalog::left_out;
use crate::command::error::{CommandError, Outcome, ensure};
use crate::command::row::*;
use crate::resp::{Args, Reply};
use crate::script::{ScriptError, ScriptFlags, Sha};
use crate::state::{Condition, Count};

pub const ROWS: &[Command] = rows! {
    "eval" -3 [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS WHOLE MAY_WRITE NESTS] [counted(2, "RW access update")] |call| eval(call, false),
        "script numkeys [key ...] [arg ...]" "Runs a Lua script as one transaction.";
    "evalsha" -3 [NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS WHOLE MAY_WRITE NESTS] [counted(2, "RW access update")] |call| eval(call, true),
        "sha1 numkeys [key ...] [arg ...]" "Runs a cached script.";
    "eval_ro" -3 [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS WHOLE BARRIER NESTS] [counted(2, "RO access")] |call| eval(call, false),
        "script numkeys [key ...] [arg ...]" "Runs a script that may not write.";
    "evalsha_ro" -3 [READONLY NOSCRIPT STALE SKIP_MONITOR NO_MANDATORY_KEYS WHOLE BARRIER NESTS] [counted(2, "RO access")] |call| eval(call, true),
        "sha1 numkeys [key ...] [arg ...]" "Runs a cached script that may not write.";
    "script" -2 [] [] bare, "" "Manages scripts.";
    "script|load" 3 [NOSCRIPT STALE WHOLE] [] load, "script" "Caches a script, and returns its SHA-1.";
    "script|exists" -3 [NOSCRIPT WHOLE] [] exists, "sha1 [sha1 ...]" "Says which scripts are cached.";
    "script|flush" -2 [NOSCRIPT WHOLE] [] flush, "[ASYNC | SYNC]" "Empties the cache.";
    "script|kill" 2 [NOSCRIPT ALLOW_BUSY] [] kill, "" "Stops the running script, if it has not written.";
    "script|help" 2 [LOADING STALE] [] help, "" "Lists the subcommands.";
};

const NO_SCRIPT: CommandError =
    CommandError::Coded("NOSCRIPT No matching script. Please use EVAL.");

/// What the running script may do.
struct Terms {
    may_write: bool,
    /// A script that has started writing may finish, even if memory is full.
    may_grow: bool,
    has_written: bool,
}

impl Terms {
    /// A script that declares its flags is refused before it starts, rather than halfway.
    fn new(call: &Call, flags: ScriptFlags) -> Outcome<Self> {
        let (caller, is_read_only) = (&*call.caller, call.command.is(Flags::READONLY));
        let has_room =
            !(caller.conditions.contains(Condition::MEMORY_LIMITED) && caller.is_out_of_memory);
        let may_grow = has_room || flags.contains(ScriptFlags::ALLOW_OOM);
        if caller.origin == Origin::Client {
            ensure(
                !caller.conditions.contains(Condition::STALE)
                    || flags.contains(ScriptFlags::ALLOW_STALE),
                CommandError::Stale,
            )?;
            if flags.contains(ScriptFlags::DECLARED) && !flags.contains(ScriptFlags::NO_WRITES) {
                ensure(
                    !is_read_only,
                    "Can not execute a script with write flag using *_ro command.",
                )?;
                admit_write(caller, log_bytes(call.request), call.db.now())?;
                ensure(may_grow, CommandError::OutOfMemory)?;
            }
        }
        Ok(Self {
            may_write: !is_read_only && !flags.contains(ScriptFlags::NO_WRITES),
            may_grow,
            has_written: false,
        })
    }

    fn admit(&mut self, caller: &Caller, command: &Command, request: Args, now: i64) -> Outcome {
        ensure(
            command.takes(request.len()),
            "Wrong number of args calling Redis command from script",
        )?;
        ensure(
            !command.is(Flags::NOSCRIPT),
            "This Redis command is not allowed from script",
        )?;
        ensure(
            command.is(Flags::STALE) || !caller.conditions.contains(Condition::STALE),
            "Can not execute the command on a stale replica",
        )?;
        if command.is(Flags::WRITE) {
            ensure(
                self.may_write,
                "Write commands are not allowed from read-only scripts.",
            )?;
            if caller.origin == Origin::Client && !self.has_written {
                admit_write(caller, log_bytes(request), now)?;
                ensure(
                    self.may_grow || !command.is(Flags::DENYOOM),
                    CommandError::OutOfMemory,
                )?;
            }
            caller.state.scripts.watchdog.permit_write()?;
            self.has_written = true;
        }
        Ok(())
    }
}

fn eval(call: &mut Call, by_sha: bool) -> Outcome {
    let (state, script) = (call.caller.state, call.word()?);
    let named = by_sha
        .then(|| Sha::parse(script).ok_or(NO_SCRIPT))
        .transpose()?;
    let key_count = call.integer()?;
    ensure(
        key_count <= call.args.len() as i64,
        "Number of keys can't be greater than number of args",
    )?;
    let key_count = usize::try_from(key_count).map_err(|_| "Number of keys can't be negative")?;
    let inputs = [call.args.first(key_count), call.args.after(key_count)];
    let mut engine = state
        .scripts
        .engine(call.caller.config.script_memory_limit.0)?;
    let sha = named.map_or_else(|| engine.load(script, false), Ok)?;
    let mut terms = Terms::new(call, engine.flags(sha).ok_or(NO_SCRIPT)?)?;

    call.is_journalled = true;
    let (db, caller) = (&mut *call.db, &mut *call.caller);
    let (own_db, nesting) = (
        db.ledger.db,
        std::mem::replace(&mut caller.nesting, Nesting::Script),
    );
    let outcome = engine.run(
        sha,
        inputs,
        call.reply.protocol,
        &mut |request: Args, reply: &mut Reply| {
            let Some(command) = caller.catalog.resolve(request) else {
                request
                    .get(0)
                    .and_then(left_out)
                    .inspect(|name| state.stats.note_unsupported(name));
                write_error(
                    reply,
                    caller,
                    "ERR Unknown Redis command called from script",
                );
                return;
            };
            if let Err(error) = terms.admit(caller, command, request, db.now()) {
                caller.tally.count(command.id, Count::Rejected, 1);
                write_error(reply, caller, error);
                return;
            }
            caller.tick = state.clock.raw();
            _ = invoke(command, request, db, reply, caller);
        },
    );
    (db.ledger.db, caller.nesting) = (own_db, nesting);
    match &outcome?[..] {
        [b'-', text @ .., _, _] => {
            return Err(ScriptError(String::from_utf8_lossy(text).into()).into());
        }
        bytes => call.reply.raw(bytes),
    }
    Ok(())
}

fn load(call: &mut Call) -> Outcome {
    let source = call.word()?;
    let sha = call
        .caller
        .state
        .scripts
        .engine(call.caller.config.script_memory_limit.0)?
        .load(source, true)?;
    call.reply.bulk(sha.to_string());
    Ok(())
}

fn exists(call: &mut Call) -> Outcome {
    let engine = call
        .caller
        .state
        .scripts
        .engine(call.caller.config.script_memory_limit.0)?;
    call.reply.array(call.args.len());
    call.args.for_each(|name| {
        call.reply
            .integer(Sha::parse(name).and_then(|sha| engine.flags(sha)).is_some())
    });
    Ok(())
}

fn flush(call: &mut Call) -> Outcome {
    _ = call.accept("ASYNC") || call.accept("SYNC");
    ensure(
        call.args.is_empty(),
        "SCRIPT FLUSH only support SYNC|ASYNC option",
    )?;
    call.caller.state.scripts.flush();
    call.reply.ok();
    Ok(())
}

fn kill(call: &mut Call) -> Outcome {
    call.caller.state.scripts.watchdog.kill()?;
    call.reply.ok();
    Ok(())
}
