//! What happens around every handler: the journal, `MONITOR`, `SLOWLOG` and the statistics.

use super::call::{Call, Handler, canonical};
use super::client_state::ClientState;
use super::error::{CommandError, Outcome};
use super::observe;
use super::spec::{Command, Flags};
use super::unsupported::left_out_request;
use crate::keyspace::LockedKeys;
use crate::metrics::Count;
use crate::node::Condition;
use crate::resp::{Args, Reply};

/// Runs a command whose keys are locked, journals it, and accounts for it. An error has been
/// written as the reply, unless the command is only postponed.
#[inline]
pub fn invoke(
    handlers: &'static [Handler],
    command: &'static Command,
    request: Args,
    keys: &mut LockedKeys,
    reply: &mut Reply,
    client: &mut ClientState,
) -> Outcome {
    let started = client.tick;
    let writes = keys.pending.writes;
    let is_monitored =
        client.conditions.contains(Condition::MONITORED) && !command.is(Flags::ADMIN);
    // A script shows before the commands that it runs.
    if is_monitored && command.is(Flags::SKIP_MONITOR) {
        observe::tell_monitors(client, command, request, keys.settings.db_index);
    }
    keys.reading = !command.is(Flags::JOURNALS);
    let args = request.after(command.name_words);
    let mut call = Call {
        command,
        request,
        args,
        keys,
        reply,
        client,
        handlers,
        is_journalled: false,
    };
    let outcome = handlers[command.id](&mut call);
    if matches!(outcome, Err(CommandError::Postponed(_))) {
        return outcome;
    }
    if call.keys.pending.writes != writes && !call.is_journalled && command.is(Flags::JOURNALS) {
        keys.journal(canonical(command, request));
    }

    let clock = &client.node.clock;
    client.tick = clock.raw();
    let nanoseconds = clock.delta_as_nanos(started, client.tick);
    client.stats.count(command.id, Count::Calls, 1);
    client
        .stats
        .count(command.id, Count::Nanoseconds, nanoseconds);
    if observe::may_be_slow(&client.config, nanoseconds) {
        observe::note_duration(client, command, request, nanoseconds);
    }
    if is_monitored && !command.is(Flags::SKIP_MONITOR) {
        observe::tell_monitors(client, command, request, keys.settings.db_index);
    }
    if let Err(error) = &outcome {
        fail(client, command, error, reply);
    }
    outcome
}

#[cold]
fn fail(client: &ClientState, command: &Command, error: &CommandError, reply: &mut Reply) {
    client.stats.count(command.id, Count::Failed, 1);
    match error {
        CommandError::Script(error) if error.is_counted => reply.error(error),
        _ => write_error(reply, client, error),
    }
}

#[cold]
pub fn write_error(reply: &mut Reply, client: &ClientState, error: impl ToString) {
    let text = error.to_string();
    client.node.stats.note_error(&text);
    reply.error(&text);
}

/// Counts a request that has no row, if Redis has one for it.
#[cold]
pub fn note_unknown(client: &ClientState, request: Args) {
    if let Some(name) = left_out_request(request) {
        client.node.stats.note_unsupported(name);
    }
}
