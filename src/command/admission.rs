//! Whether a command may run now. The checks come in Redis's order, so the same error wins.

use super::caller::Caller;
use super::catalog::check_arity;
use super::error::{CommandError, Outcome, ensure};
use super::row::{Command, Flags};
use crate::keyspace::Ledger;
use crate::resp::{Args, Protocol};
use crate::state::{Condition, Room, State};

const SAVE_FAILED: &str = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to \
    disk. Commands that may modify the data set are disabled, because this instance is configured to report errors \
    during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for \
    details about the RDB error.";

/// What the log may need beyond a request's arguments: for each, and for rewording it.
const LOG_BYTES_PER_WORD: usize = 32;
const LOG_BYTES_SPARE: usize = 1024;

pub enum Admission {
    Now,
    Later,
}

/// Reads the conditions, and takes on the configuration that goes with them.
#[inline]
pub fn refresh(caller: &mut Caller, ledger: &mut Ledger) {
    let conditions = caller.state.conditions.get();
    if conditions != caller.conditions {
        (caller.conditions, caller.config) = (conditions, caller.state.config());
        State::set_terms(ledger, &caller.config, conditions);
    }
}

#[inline(always)]
pub fn admit(
    caller: &mut Caller,
    ledger: &mut Ledger,
    command: &Command,
    request: Args,
    protocol: Protocol,
) -> Outcome<Admission> {
    check_arity(command, request)?;
    let is_ordinary =
        caller.is_authenticated && caller.transaction.is_none() && !caller.is_subscriber();
    if is_ordinary && caller.conditions.is_clear() {
        return Ok(Admission::Now);
    }
    admit_with_care(caller, ledger, command, request, protocol)
}

fn admit_with_care(
    caller: &mut Caller,
    ledger: &mut Ledger,
    command: &Command,
    request: Args,
    protocol: Protocol,
) -> Outcome<Admission> {
    let (state, conditions) = (caller.state, caller.conditions);
    ensure(
        !caller.needs_password() || command.is(Flags::NO_AUTH),
        CommandError::Coded("NOAUTH Authentication required."),
    )?;
    let (mut flags, mut bytes) = (command.flags, log_bytes(request));
    if let Some(transaction) = &caller.transaction {
        ensure(
            !command.is(Flags::NO_MULTI),
            "Command not allowed inside a transaction",
        )?;
        if command.is(Flags::EXECUTES) {
            flags |= transaction.flags & (Flags::WRITE | Flags::MAY_WRITE | Flags::DENYOOM);
            flags.set(Flags::LOADING | Flags::STALE, !transaction.needs_data);
            bytes += transaction.memory;
        }
    }
    if conditions.contains(Condition::MEMORY_LIMITED)
        && flags.intersects(Flags::DENYOOM | Flags::MAY_WRITE)
    {
        caller.is_out_of_memory = state.evict(&caller.config, ledger) == Room::None;
        ensure(
            !(caller.is_out_of_memory && flags.contains(Flags::DENYOOM)),
            CommandError::OutOfMemory,
        )?;
    }
    if flags.contains(Flags::WRITE) {
        admit_write(caller, bytes, ledger.now)?;
    }
    if caller.is_subscriber() && protocol == Protocol::Resp2 && !command.is(Flags::SUBSCRIBED) {
        let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
        return Err(format!("Can't execute '{}': {allowed}", command.name).into());
    }
    ensure(
        !conditions.contains(Condition::STALE) || flags.contains(Flags::STALE),
        CommandError::Stale,
    )?;
    let is_loading = conditions.contains(Condition::LOADING) && !flags.contains(Flags::LOADING);
    ensure(
        !is_loading,
        CommandError::Coded("LOADING Redis is loading the dataset in memory"),
    )?;
    if conditions.contains(Condition::SLOW_SCRIPT) && !command.is(Flags::ALLOW_BUSY) {
        let threshold = caller.config.busy_reply_threshold.cast_unsigned().into();
        ensure(
            threshold == 0 || state.scripts.watchdog.running_for().as_millis() < threshold,
            CommandError::Busy,
        )?;
        return Ok(Admission::Later);
    }
    let writes_wait = conditions.intersects(Condition::WRITES_PAUSED | Condition::STOPPING);
    // Replicas go on acknowledging and syncing through a pause.
    let is_paused = conditions.contains(Condition::ALL_PAUSED) && caller.introduction.is_none();
    if is_paused || (writes_wait && flags.intersects(Flags::WRITE | Flags::MAY_WRITE)) {
        state.review_conditions();
        return Ok(Admission::Later);
    }
    Ok(Admission::Now)
}

pub fn log_bytes(request: Args) -> usize {
    request.bytes() + request.len() * LOG_BYTES_PER_WORD + LOG_BYTES_SPARE
}

/// Checks that a write of about `bytes` can be kept and passed on.
pub fn admit_write(caller: &Caller, bytes: usize, now: i64) -> Outcome {
    let conditions = caller.conditions;
    ensure(
        !conditions.contains(Condition::SAVE_FAILED),
        CommandError::Coded(SAVE_FAILED),
    )?;
    if conditions.contains(Condition::LOGGING) {
        caller.state.persistence.log.admit(bytes, now)?;
    }
    let too_few = conditions.contains(Condition::TOO_FEW_REPLICAS);
    ensure(
        !too_few,
        CommandError::Coded("NOREPLICAS Not enough good replicas to write."),
    )?;
    ensure(
        !conditions.contains(Condition::READ_ONLY),
        CommandError::ReadOnly,
    )
}
