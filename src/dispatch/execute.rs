//! What happens around every handler: the journal, `MONITOR`, `SLOWLOG` and the statistics.

use std::fmt::Display;

use super::call::{Call, Handler, canonical};
use super::client_state::{ClientState, Nesting};
use super::error::{CommandError, Outcome};
use super::interruption::{Blocking, Interruption};
use super::observe;
use super::permission::permit;
use super::spec::{Command, Flags, Resolved};
use super::unsupported::left_out;
use crate::keyspace::LockedKeys;
use crate::metrics::Count;
use crate::node::Condition;
use crate::resp::{Args, Reply};
use crate::table::Hash;

/// In words. A shorter request has too few keys for their cache misses to matter.
const LONG_REQUEST: usize = 9;

/// Runs a command whose keys are locked, journals it, and accounts for it. An error has been
/// written as the reply, unless the command is only postponed.
#[inline(always)]
pub fn invoke(
    handlers: &'static [Handler],
    resolved: &Resolved,
    keys: &mut LockedKeys,
    reply: &mut Reply,
    client: &mut ClientState,
) -> Outcome {
    let command = resolved.command;
    let started = client.tick;
    let writes = keys.pending.writes;
    let is_observed = client.conditions.intersects(Condition::OBSERVED);
    let reply_start = if is_observed {
        observe::before(client, command, resolved.request, keys);
        reply.len()
    } else {
        0
    };
    if resolved.request.len() >= LONG_REQUEST && resolved.hash.is_none() {
        keys.prefetch(command.key_names(resolved.request).map(Hash::of_bytes));
    }
    keys.reading = !command.is(Flags::JOURNALS);
    let mut call = Call {
        command,
        request: resolved.request,
        args: resolved.request.after(command.name_words),
        hash: resolved.hash,
        hint: resolved.hint,
        keys,
        reply,
        client,
        handlers,
        is_journalled: false,
    };
    let outcome = handlers[command.id](&mut call);
    if let Err(error) = &outcome
        && matches!(**error, CommandError::Postponed(_))
    {
        return outcome;
    }
    if call.keys.pending.writes != writes
        && !call.is_journalled
        && command.is(Flags::JOURNALS)
        && keys.effects().is_some()
    {
        keys.journal(canonical(command, resolved.request));
    }

    let clock = &client.node.clock;
    client.tick = clock.ticks();
    let nanoseconds = clock.nanoseconds(started, client.tick);
    match client.interruption.as_deref_mut() {
        Some(Interruption::Block(blocking)) => blocking.nanoseconds = nanoseconds,
        _ => count_call(client, resolved, nanoseconds),
    }
    if is_observed {
        let reply_bytes = reply.len().saturating_sub(reply_start);
        observe::after(
            client,
            command,
            resolved.request,
            keys,
            nanoseconds,
            reply_bytes,
        );
    }
    if let Err(error) = &outcome {
        fail(client, command, error, reply);
    }
    outcome
}

/// Runs a transaction's commands, whose keys are locked, and writes their replies as one.
pub fn invoke_queue(
    handlers: &'static [Handler],
    queue: &[Resolved],
    keys: &mut LockedKeys,
    reply: &mut Reply,
    client: &mut ClientState,
) {
    reply.array(queue.len());
    client.nesting = Nesting::Transaction;
    client.outer_command = "exec";
    let output_limit = client.config.client_output_buffer_limit.normal.hard;
    let mut used_shards = 0;
    for resolved in queue {
        let command = resolved.command;
        // Past its limit the client is disconnected, so further replies would only take memory.
        let is_over = output_limit > 0 && reply.len() > output_limit;
        let reply = if is_over {
            &mut Reply::default()
        } else {
            &mut *reply
        };
        if let Err(error) = permit(client, command, resolved.request) {
            client.stats.count(command.id, Count::Rejected, 1);
            write_error(reply, client, error);
            continue;
        }
        keys.turn_to(resolved.hash, &resolved.sighting, &mut used_shards);
        _ = invoke(handlers, resolved, keys, reply, client);
        if command.is(Flags::LOCKS_ALL) {
            client.refresh(keys.settings);
        }
    }
    keys.forget_only_key();
    client.nesting = Nesting::None;
}

#[inline(always)]
pub fn count_call(client: &ClientState, resolved: &Resolved, nanoseconds: u64) {
    client.stats.count_call(resolved.command.id, nanoseconds);
    if nanoseconds >= client.notable_nanoseconds {
        observe::note_duration(client, resolved.command, resolved.request, nanoseconds);
    }
}

/// Accounts for short requests that have run together. Each gets an equal share of their time.
#[inline(always)]
pub fn count_stretch(client: &mut ClientState, requests: &[Resolved]) {
    if requests.is_empty() {
        return;
    }
    let clock = &client.node.clock;
    let started = std::mem::replace(&mut client.tick, clock.ticks());
    let share = clock.nanoseconds(started, client.tick) / requests.len() as u64;
    for alike in requests.chunk_by(Resolved::has_row_of) {
        let (id, calls) = (alike[0].command.id, alike.len() as u64);
        client.stats.count(id, Count::Calls, calls);
        client.stats.count(id, Count::Nanoseconds, calls * share);
    }
    if share >= client.notable_nanoseconds {
        for resolved in requests {
            observe::note_duration(client, resolved.command, resolved.request, share);
        }
    }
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
pub fn write_error(reply: &mut Reply, client: &ClientState, error: impl Display) {
    client.node.stats.note_error(reply.written_error(error));
}

/// Accounts for a command that has been blocked, by its answer.
pub fn count_unblocked(client: &ClientState, blocking: &Blocking, answer: &[u8]) {
    let command = blocking.command;
    if let Some(error) = answer.strip_prefix(b"-") {
        client.node.stats.note_error(error);
        if error.starts_with(b"NOPERM ") {
            return client.stats.count(command.id, Count::Rejected, 1);
        }
        client.stats.count(command.id, Count::Failed, 1);
    }
    let words = blocking.request.words();
    count_call(
        client,
        &Resolved::new(command, words.args()),
        blocking.nanoseconds,
    );
}

/// Counts a request that has no row, if Redis has one for it.
#[cold]
pub fn note_unknown(client: &ClientState, request: Args) {
    if let Some(name) = request.get(0).and_then(left_out) {
        client.node.stats.note_unsupported(name);
    }
}
