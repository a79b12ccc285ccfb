//! Showing commands to `MONITOR`, `SLOWLOG`, `LATENCY`, `HOTKEYS` and key tracking. None of them
//! sees a password.

use std::io::Write;

use super::client_state::{ClientState, Nesting};
use super::spec::{Command, Flags};
use crate::clients::PeerKind;
use crate::config::Directive;
use crate::keyspace::{Key, LockedKeys};
use crate::metrics::{Cost, QUICK, SlowCommand, Slowlog};
use crate::node::Condition;
use crate::resp::Args;
use crate::system::unix_time;
use crate::text::push_quoted;
use crate::tracking::Mode;

/// In bytes: room for most of what `MONITOR` shows of a command.
const USUAL_LINE: usize = 256;

fn redacted<'a>(command: &Command, request: Args<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> {
    (0..request.len()).map(move |at| {
        let before = |distance| {
            at.checked_sub(distance)
                .filter(|&at| at > 0)
                .and_then(|at| request.get(at))
                .unwrap_or_default()
        };
        let is_secret = match command.name {
            "auth" => at > 0,
            "hello" => [before(1), before(2)]
                .iter()
                .any(|word| word.eq_ignore_ascii_case(b"auth")),
            "acl|setuser" | "acl|getuser" | "acl|deluser" => at > 1,
            "acl|dryrun" => at > 3,
            "migrate" => {
                before(1).eq_ignore_ascii_case(b"auth")
                    || [before(1), before(2)]
                        .iter()
                        .any(|word| word.eq_ignore_ascii_case(b"auth2"))
            }
            "config|set" => Directive::find(before(1)).is_some_and(Directive::is_secret),
            _ => false,
        };
        if is_secret {
            b"(redacted)"
        } else {
            request.get(at).unwrap_or_default()
        }
    })
}

fn is_monitored(client: &ClientState, command: &Command) -> bool {
    client.conditions.contains(Condition::MONITORED) && !command.is(Flags::ADMIN)
}

#[cold]
pub fn before(client: &ClientState, command: &Command, request: Args, keys: &mut LockedKeys) {
    // A script shows before the commands that it runs.
    if is_monitored(client, command) && command.is(Flags::SKIP_MONITOR) {
        tell_monitors(client, command, request, keys.settings.db_index);
    }
    let may_cache = client
        .tracker
        .as_ref()
        .is_some_and(|tracker| match tracker.mode {
            Mode::Reads => true,
            Mode::OptIn => client.has_opted,
            Mode::OptOut => !client.has_opted,
            Mode::Broadcast => false,
        });
    // This cannot wait until afterwards, since a heavy read gives up its locks early.
    if may_cache && command.is(Flags::READONLY) && !command.is(Flags::RUNS_SCRIPT) {
        for name in command.key_names(request) {
            keys.expire_if_due(Key::new(name));
        }
        client.node.announce_changes(keys, &client.config);
        for name in command.key_names(request) {
            client.node.tracking.remember(
                name,
                client.handle.id,
                client.config.tracking_table_max_keys as usize,
                client.config.client_output_buffer_limit.pubsub.hard,
            );
        }
    }
}

#[cold]
pub fn after(
    client: &mut ClientState,
    command: &Command,
    request: Args,
    keys: &LockedKeys,
    nanoseconds: u64,
    reply_bytes: usize,
) {
    if is_monitored(client, command) && !command.is(Flags::SKIP_MONITOR) {
        tell_monitors(client, command, request, keys.settings.db_index);
    }
    if client.nesting == Nesting::None
        && client.transaction.is_none()
        && command.first_word() != "client"
    {
        client.has_opted = false;
    }
    if client.conditions.contains(Condition::PROFILED)
        && !command.is(Flags::RUNS_COMMANDS)
        && let Some(hotkeys) = &mut *client.node.hotkeys.lock()
    {
        let header = |len: usize| len.max(1).ilog10() as usize + "$0\r\n".len();
        let request_bytes = header(request.len())
            + request
                .map(|word| header(word.len()) + word.len() + 2)
                .sum::<usize>();
        let names: Vec<_> = command.key_names(request).collect();
        hotkeys.add(
            &names,
            Cost {
                nanoseconds,
                bytes: (request_bytes + reply_bytes) as u64,
            },
        );
    }
}

fn tell_monitors(client: &ClientState, command: &Command, request: Args, db: usize) {
    let time = unix_time();
    let socket = &client.handle.socket;
    let (scheme, source) = match socket.peer_kind {
        _ if client.nesting == Nesting::Script => ("", "lua"),
        PeerKind::Unix => ("unix:", socket.address.trim_end_matches(":0")),
        _ => ("", &*socket.address),
    };
    let (seconds, micros) = (time.as_secs(), time.subsec_micros());
    let mut line = Vec::with_capacity(USUAL_LINE);
    _ = write!(line, "+{seconds}.{micros:06} [{db} {scheme}{source}]");
    for word in redacted(command, request) {
        line.push(b' ');
        push_quoted(&mut line, word);
    }
    line.extend_from_slice(b"\r\n");
    client
        .node
        .channels
        .tell_monitors(&line, client.config.client_output_buffer_limit.pubsub.hard);
}

/// For a command that took the client's `notable_nanoseconds` or more.
#[inline(never)]
pub fn note_duration(client: &ClientState, command: &Command, request: Args, nanoseconds: u64) {
    /// The least that the latency monitor can be set to.
    const MILLISECOND: u64 = 1000;
    if nanoseconds >= QUICK {
        client.stats.count_duration(command.id, nanoseconds);
    }
    let slow = client.config.slowlog_log_slower_than.cast_unsigned();
    if nanoseconds >= slow.min(MILLISECOND) * 1000 {
        note_slow(client, command, request, nanoseconds);
    }
}

#[cold]
fn note_slow(client: &ClientState, command: &Command, request: Args, nanoseconds: u64) {
    let config = client.node.config();
    let time = unix_time().as_secs().cast_signed();
    let microseconds = nanoseconds / 1000;
    if microseconds >= config.slowlog_log_slower_than.cast_unsigned()
        && !command.is(Flags::SKIP_SLOWLOG)
    {
        let words = Slowlog::abridge(redacted(command, request));
        let address = client.handle.socket.address.clone();
        let client_name = client.handle.info.lock().name.clone();
        let mut slowlog = client.node.slowlog.lock();
        let entry = SlowCommand {
            id: slowlog.next_id,
            time,
            microseconds,
            words,
            address,
            client_name,
        };
        slowlog.add(entry, config.slowlog_max_len as usize);
    }
    if (1..=microseconds / 1000).contains(&config.latency_monitor_threshold.cast_unsigned()) {
        let event = if command.is(Flags::FAST) {
            "fast-command"
        } else {
            "command"
        };
        client
            .node
            .latency
            .lock()
            .add(event, time, microseconds / 1000);
    }
}
