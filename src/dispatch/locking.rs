//! What a request has to lock.

use super::client_state::ClientState;
use super::key_spec::{Extent, Keys};
use super::scripts;
use super::spec::{Command, Flags};
use crate::keyspace::{Key, Scope};
use crate::resp::Args;

/// With any of these, the key specifications do not tell the whole.
const SPECIAL: Flags = Flags::LOCKS_ALL
    .union(Flags::VISITS_SHARDS)
    .union(Flags::UNWATCHES)
    .union(Flags::RUNS_COMMANDS)
    .union(Flags::KEY_PATTERNS);

#[inline(always)]
pub fn add_to_scope(scope: &mut Scope, client: &mut ClientState, command: &Command, request: Args) {
    scope.writes |= command.is(Flags::LOCKS_TO_WRITE);
    if let [
        Keys {
            start,
            extent: Extent::Fixed(1),
            ..
        },
    ] = *command.keys
        && !command.is(SPECIAL)
        && let Some(name) = request.get(start)
    {
        scope.add(Key::new(name));
    } else {
        add_many(scope, client, command, request);
    }
}

fn add_many(scope: &mut Scope, client: &mut ClientState, command: &Command, request: Args) {
    for keys in command.keys {
        keys.of(request).for_each(|name| scope.add(Key::new(name)));
    }
    if !command.is(SPECIAL) {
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
        for (command, request) in transaction.queue() {
            add_to_scope(scope, client, command, request);
        }
        client.transaction = Some(transaction);
    }
}
