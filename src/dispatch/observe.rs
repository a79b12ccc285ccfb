//! Showing commands to `MONITOR`, `SLOWLOG` and `LATENCY`, without their passwords.

use super::client_state::{ClientState, Nesting};
use super::spec::{Command, Flags};
use crate::clients::PeerKind;
use crate::config::{Config, Directive};
use crate::metrics::{SlowCommand, Slowlog};
use crate::resp::Args;
use crate::system::unix_time;
use crate::text::quoted;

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

#[cold]
pub fn tell_monitors(client: &ClientState, command: &Command, request: Args, db: usize) {
    let (time, socket) = (unix_time(), &client.handle.socket);
    let source = match socket.peer_kind {
        _ if client.nesting == Nesting::Script => "lua".into(),
        PeerKind::Unix => format!("unix:{}", socket.address.trim_end_matches(":0")),
        _ => socket.address.clone(),
    };
    let words: Vec<_> = redacted(command, request).map(quoted).collect();
    let line = format!(
        "+{}.{:06} [{db} {source}] {}\r\n",
        time.as_secs(),
        time.subsec_micros(),
        words.join(" ")
    );
    client
        .node
        .channels
        .tell_monitors(&line, client.config.client_output_buffer_limit.pubsub.hard);
}

#[inline]
pub fn may_be_slow(config: &Config, nanoseconds: u64) -> bool {
    nanoseconds >= config.slowlog_log_slower_than.cast_unsigned().min(1000) * 1000
}

#[cold]
pub fn note_duration(client: &ClientState, command: &Command, request: Args, nanoseconds: u64) {
    let config = client.node.config();
    let time = unix_time().as_secs().cast_signed();
    let microseconds = nanoseconds / 1000;
    if microseconds >= config.slowlog_log_slower_than.cast_unsigned()
        && !command.is(Flags::SKIP_SLOWLOG)
    {
        let words = Slowlog::abridge(redacted(command, request));
        let (address, client_name) = (
            client.handle.socket.address.clone(),
            client.handle.info.lock().name.clone(),
        );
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
