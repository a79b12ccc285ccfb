//! What a request has to lock.

use super::client_state::ClientState;
use super::scripts;
use super::spec::{Command, Flags, Resolved};
use crate::keyspace::{Key, Scope};
use crate::resp::Args;

#[inline(always)]
pub fn add_to_scope(scope: &mut Scope, client: &mut ClientState, resolved: &Resolved) {
    let command = resolved.command;
    scope.writes |= command.is(Flags::LOCKS_TO_WRITE);
    if let Some(hash) = resolved.hash {
        scope.add_hash(hash);
    } else if !command.keys.is_empty() || command.is(Flags::LOCKS_MORE) {
        add_many(scope, client, command, resolved.request);
    }
}

fn add_many(scope: &mut Scope, client: &mut ClientState, command: &Command, request: Args) {
    command
        .key_names(request)
        .for_each(|name| scope.add(Key::new(name)));
    if !command.is(Flags::LOCKS_MORE) {
        return;
    }
    scope.may_unlock &= !command.is(Flags::RUNS_COMMANDS);
    if command.is(Flags::LOCKS_ALL) || (command.is(Flags::VISITS_SHARDS) && !scope.may_unlock) {
        scope.add_everything();
    }
    if command.is(Flags::KEY_PATTERNS) {
        scope.roams |= request.after(2).any(|word| word.contains(&b'*'));
    }
    if command.is(Flags::RUNS_FUNCTION) {
        scope.roams = true;
    } else if command.is(Flags::RUNS_SCRIPT) {
        let catalog = client.catalog;
        // A script that is missing now may have been loaded by the time that this runs.
        scope.roams |= !scripts::find(client, command, request)
            .is_ok_and(|script| scripts::keeps_to_its_keys(script, catalog));
    }
    if command.is(Flags::UNWATCHES)
        && let Some(watched) = &client.watched
    {
        watched.add_to_scope(scope);
    }
    if command.is(Flags::EXECUTES)
        && let Some(transaction) = client.transaction.take()
    {
        transaction.with_queue(|queue| {
            for resolved in queue {
                add_to_scope(scope, client, resolved);
            }
        });
        client.transaction = Some(transaction);
    }
}
