//! Whether a command may run now: the one gate for clients, `EXEC` and scripts. The checks come in
//! Redis's order, so the same error wins.

use super::catalog::check_arity;
use super::client_state::{ClientState, Origin};
use super::error::{CommandError, Outcome, ensure};
use super::interruption::Delay;
use super::permission::permit;
use super::scripts::flags_of;
use super::spec::{Command, Flags, Resolved};
use crate::config::Endpoint;
use crate::keyspace::LockedKeys;
use crate::node::{Condition, EvictionResult};
use crate::resp::{Args, Protocol};
use crate::script::{Progress, ScriptFlags};
use crate::text::slot_of;

const SAVE_FAILED: &str = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to persist to \
    disk. Commands that may modify the data set are disabled, because this instance is configured to report errors \
    during writes if RDB snapshotting fails (stop-writes-on-bgsave-error option). Please check the Redis logs for \
    details about the RDB error.";
/// What the log may need beyond a request's arguments: for each, and for rewording it.
const LOG_BYTES_PER_WORD: usize = 32;
const LOG_BYTES_SPARE: usize = 1024;

/// Returns what the request has to wait for, if anything.
#[inline(always)]
pub fn admit(
    client: &mut ClientState,
    keys: &mut LockedKeys,
    command: &Command,
    request: Args,
    protocol: Protocol,
) -> Outcome<Option<Delay>> {
    check_arity(command, request)?;
    if client.is_unhindered() && !command.is(Flags::NO_MULTI) {
        return Ok(wait_for_engine(client, command));
    }
    admit_with_care(client, keys, command, request, protocol)
}

/// Each slow script has a thread and an interpreter, so there may be only so many.
#[inline(always)]
fn wait_for_engine(client: &ClientState, command: &Command) -> Option<Delay> {
    if !command.is(Flags::RUNS_COMMANDS) {
        return None;
    }
    let runs_script = match &client.transaction {
        Some(transaction) => {
            command.is(Flags::EXECUTES) && transaction.flags.intersects(Flags::RUNS_SCRIPT)
        }
        None => command.is(Flags::RUNS_SCRIPT),
    };
    (runs_script && client.node.scripts.watchdog.slow_scripts() >= client.node.threads)
        .then_some(Delay::Scripts)
}

fn admit_with_care(
    client: &mut ClientState,
    keys: &mut LockedKeys,
    command: &Command,
    request: Args,
    protocol: Protocol,
) -> Outcome<Option<Delay>> {
    let conditions = client.conditions;
    ensure(
        !client.needs_password() || command.is(Flags::NO_AUTH),
        CommandError::Coded("NOAUTH Authentication required."),
    )?;
    let mut flags = flags_of(client, command, request);
    let mut bytes = log_bytes(request);
    if let Some(transaction) = &client.transaction {
        ensure(
            !command.is(Flags::NO_MULTI),
            "Command not allowed inside a transaction",
        )?;
        if command.is(Flags::EXECUTES) {
            flags |= transaction.flags & (Flags::JOURNALS | Flags::DENYOOM | Flags::RUNS_SCRIPT);
            flags.set(Flags::LOADING | Flags::STALE, !transaction.needs_data);
            bytes += 2 * transaction.memory();
        }
    }
    permit(client, command, request)?;
    redirect_to_primary(client, command, request)?;
    if let Some(delay) = make_room(client, keys, flags)? {
        return Ok(Some(delay));
    }
    if flags.contains(Flags::WRITE) {
        admit_write(client, bytes, keys.now())?;
    }
    if client.is_subscriber() && protocol == Protocol::Resp2 && !command.is(Flags::SUBSCRIBED) {
        let allowed = "only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context";
        return Err(format!("Can't execute '{}': {allowed}", command.name).into());
    }
    ensure(
        !conditions.contains(Condition::STALE) || flags.contains(Flags::STALE),
        CommandError::Stale,
    )?;
    ensure(
        !conditions.contains(Condition::LOADING) || flags.contains(Flags::LOADING),
        CommandError::Coded("LOADING Redis is loading the dataset in memory"),
    )?;
    if conditions.contains(Condition::SCRIPT_BUSY) && !command.is(Flags::ALLOW_BUSY) {
        return Err(CommandError::Busy(client.node.scripts.busy_with()).into());
    }
    let writes_wait = conditions.intersects(Condition::WRITES_PAUSED | Condition::STOPPING);
    if conditions.contains(Condition::ALL_PAUSED)
        || (writes_wait && flags.intersects(Flags::JOURNALS))
    {
        return Ok(Some(Delay::Pause(conditions)));
    }
    Ok(wait_for_engine(client, command))
}

/// A cluster client expects a replica to name the primary, unless it has asked to read here.
fn redirect_to_primary(client: &ClientState, command: &Command, request: Args) -> Outcome {
    if let Some(Endpoint { host, port }) = &client.config.replicaof
        && client.is_in_cluster()
        && (command.is(Flags::WRITE) || !client.reads_from_replica)
        && let Some(name) = command.key_names(request).next()
    {
        return Err(
            CommandError::CodedWorded(format!("MOVED {} {host}:{port}", slot_of(name))).into(),
        );
    }
    Ok(())
}

/// Evicts for a request that may need memory. A read never does.
fn make_room(
    client: &mut ClientState,
    keys: &mut LockedKeys,
    flags: Flags,
) -> Outcome<Option<Delay>> {
    let may_grow = flags.contains(Flags::DENYOOM)
        || (flags.intersects(Flags::RUNS_SCRIPT) && flags.intersects(Flags::JOURNALS));
    if !may_grow || !client.conditions.contains(Condition::MEMORY_LIMITED) {
        return Ok(None);
    }
    let is_busy = client.conditions.contains(Condition::SCRIPT_BUSY);
    client.is_out_of_memory = match client.node.evict(&client.config, keys) {
        EvictionResult::ComingBack if !is_busy => return Ok(Some(Delay::Memory)),
        EvictionResult::Blocked(obstacle) if !is_busy => return Ok(Some(Delay::Keys(obstacle))),
        result => matches!(result, EvictionResult::Full),
    };
    ensure(
        !(client.is_out_of_memory && flags.contains(Flags::DENYOOM)),
        CommandError::OutOfMemory,
    )?;
    Ok(None)
}

fn log_bytes(request: Args) -> usize {
    request.bytes() + request.len() * LOG_BYTES_PER_WORD + LOG_BYTES_SPARE
}

/// Whether memory and the log have plenty of room for some requests, so that neither would hold one back.
#[inline]
pub fn has_room_for(client: &ClientState, requests: &[Resolved], now: i64) -> bool {
    let (node, conditions) = (client.node, client.conditions);
    let bytes = requests.iter().map(|resolved| log_bytes(resolved.request));
    (!conditions.contains(Condition::MEMORY_LIMITED) || node.has_memory_to_spare(&client.config))
        && (!conditions.contains(Condition::LOGGING)
            || node.persistence.log.has_room(2 * bytes.sum::<usize>(), now))
}

/// Checks that a write of about `bytes` can be kept and passed on.
fn admit_write(client: &ClientState, bytes: usize, now: i64) -> Outcome {
    let conditions = client.conditions;
    ensure(
        !conditions.contains(Condition::SAVE_FAILED),
        CommandError::Coded(SAVE_FAILED),
    )?;
    if conditions.contains(Condition::LOGGING) {
        client.node.persistence.log.admit(bytes, now)?;
    }
    ensure(
        !conditions.contains(Condition::TOO_FEW_REPLICAS),
        CommandError::Coded("NOREPLICAS Not enough good replicas to write."),
    )?;
    ensure(
        !conditions.contains(Condition::READ_ONLY),
        CommandError::ReadOnly,
    )
}

/// What a running script may do.
pub struct ScriptGate {
    may_write: bool,
    may_grow: bool,
    /// A script that has started writing may finish, whatever has become of memory or the disk.
    has_written: bool,
}

impl ScriptGate {
    /// A script that declares its flags is refused before it starts, rather than halfway.
    pub fn open(
        client: &ClientState,
        command: &Command,
        request: Args,
        flags: ScriptFlags,
        now: i64,
    ) -> Outcome<Self> {
        let is_read_only = command.is(Flags::READONLY);
        let is_full =
            client.conditions.contains(Condition::MEMORY_LIMITED) && client.is_out_of_memory;
        let may_grow = !is_full || flags.contains(ScriptFlags::ALLOW_OOM);
        if client.origin == Origin::Client {
            ensure(
                !client.conditions.contains(Condition::STALE)
                    || flags.contains(ScriptFlags::ALLOW_STALE),
                CommandError::Stale,
            )?;
            if flags.contains(ScriptFlags::DECLARED) && !flags.contains(ScriptFlags::NO_WRITES) {
                ensure(
                    !is_read_only,
                    "Can not execute a script with write flag using *_ro command.",
                )?;
                admit_write(client, log_bytes(request), now)?;
                ensure(may_grow, CommandError::OutOfMemory)?;
            }
        }
        Ok(Self {
            may_write: !is_read_only && !flags.contains(ScriptFlags::NO_WRITES),
            may_grow,
            has_written: false,
        })
    }

    #[inline]
    pub fn admit(
        &mut self,
        client: &ClientState,
        command: &Command,
        request: Args,
        progress: &Progress,
        now: i64,
    ) -> Outcome {
        ensure(
            command.takes(request.len()),
            "Wrong number of args calling Redis command from script",
        )?;
        ensure(
            !command.is(Flags::NOSCRIPT),
            "This Redis command is not allowed from script",
        )?;
        permit(client, command, request)?;
        ensure(
            command.is(Flags::STALE) || !client.conditions.contains(Condition::STALE),
            "Can not execute the command on a stale replica",
        )?;
        ensure(
            self.may_write || !command.is(Flags::JOURNALS),
            "Write commands are not allowed from read-only scripts.",
        )?;
        if command.is(Flags::WRITE) && !self.has_written {
            if client.origin == Origin::Client && !client.conditions.is_clear() {
                admit_write(client, log_bytes(request), now)?;
                ensure(
                    self.may_grow || !command.is(Flags::DENYOOM),
                    CommandError::OutOfMemory,
                )?;
            }
            progress
                .permit_write()
                .map_err(|killed| killed.to_string())?;
            self.has_written = true;
        }
        Ok(())
    }
}
