//! Being a primary: feeding one replica from the backlog, which never makes a writer wait.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio::sync::Notify;

use super::full_sync::{send, send_snapshot};
use crate::command::SyncRequest;
use crate::config::Config;
use crate::journal::Cursor;
use crate::keyspace::{Ledger, Scope};
use crate::resp::{Limits, Requests};
use crate::state::{Client, Replica, ReplicaProgress, Role, Signal, State, Total};
use crate::text::parse_digits;
use crate::transport::Stream;

/// A replica sends only short reports.
const REPORT_LIMITS: Limits = Limits {
    max_bulk: 1024,
    authenticated: false,
};

pub async fn feed(
    state: &'static State,
    client: &Arc<Client>,
    stream: Stream,
    input: Requests,
    request: SyncRequest,
) {
    let replica = Arc::new(Replica {
        client: client.clone(),
        ip: request
            .introduction
            .ip
            .clone()
            .unwrap_or_else(|| client.socket.ip().into()),
        port: request.introduction.port,
        reports: request.resume.is_some(),
        progress: Mutex::new(ReplicaProgress {
            is_online: false,
            sent: u64::MAX,
            applied: 0,
            synced: None,
            last_heard: Instant::now(),
        }),
    });
    client.profile.lock().role = Role::Replica;
    state.links.replicas.lock().push(replica.clone());
    let ((reader, writer), reported) = (tokio::io::split(stream), Notify::new());
    let outcome = tokio::select! {
        outcome = supply(state, &replica, writer, request, &reported) => outcome,
        outcome = listen(state, &replica, reader, input, &reported) => outcome,
        () = client.killed() => Ok(()),
    };
    state
        .links
        .replicas
        .lock()
        .retain(|other| !Arc::ptr_eq(other, &replica));
    state.review_conditions();
    let reason = outcome
        .err()
        .map(|error| format!(": {error}"))
        .unwrap_or_default();
    tracing::info!(
        "The connection with replica {}:{} has ended{reason}",
        replica.ip,
        replica.port
    );
}

async fn supply(
    state: &'static State,
    replica: &Replica,
    mut out: WriteHalf<Stream>,
    request: SyncRequest,
    reported: &Notify,
) -> io::Result<()> {
    let cursor = match resume(state, &mut out, &request).await? {
        Some(cursor) => cursor,
        None => {
            tracing::info!(
                "Starting a full sync for replica {}:{}",
                replica.ip,
                replica.port
            );
            let Some(cursor) = start_afresh(state, replica, &mut out, &request).await? else {
                return Ok(());
            };
            *replica.progress.lock() = ReplicaProgress {
                is_online: true,
                sent: cursor.offset(),
                applied: 0,
                synced: None,
                last_heard: Instant::now(),
            };
            // Redis finds the end mark only if nothing follows it, and reports once it has loaded.
            if request.introduction.takes_eof_mark {
                reported.notified().await;
            }
            cursor
        }
    };
    replica.progress.lock().is_online = true;
    state.review_conditions();
    let (journal, mut bytes) = (&state.keyspace.journal, Vec::new());
    loop {
        let grown = journal.stream_grew.notified();
        bytes.clear();
        replica.progress.lock().sent = cursor.offset();
        journal
            .read(&cursor, &mut bytes)
            .map_err(io::Error::other)?;
        if bytes.is_empty() {
            grown.await;
            // Other clients' writes of the same moment then share one system call.
            tokio::task::yield_now().await;
        } else {
            send(state, &mut out, &bytes).await?;
        }
    }
}

async fn resume(
    state: &State,
    out: &mut WriteHalf<Stream>,
    request: &SyncRequest,
) -> io::Result<Option<Cursor>> {
    let Some((id, next)) = request.resume.as_ref().filter(|(id, _)| id != b"?") else {
        return Ok(None);
    };
    let offset = u64::try_from(next.saturating_sub(1)).ok();
    let Some((cursor, history)) =
        offset.and_then(|offset| state.keyspace.journal.follow_from(id, offset))
    else {
        state.stats.own().add(Total::RefusedPartialSyncs, 1);
        return Ok(None);
    };
    state.stats.own().add(Total::PartialSyncs, 1);
    let answer = if request.introduction.takes_new_id {
        format!("+CONTINUE {}\r\n", history.id)
    } else {
        "+CONTINUE\r\n".into()
    };
    send(state, out, answer.as_bytes())
        .await
        .map(|()| Some(cursor))
}

/// Sends all data. Returns where the stream goes on, unless the replica does not want it.
async fn start_afresh(
    state: &State,
    replica: &Replica,
    out: &mut WriteHalf<Stream>,
    request: &SyncRequest,
) -> io::Result<Option<Cursor>> {
    let journal = &state.keyspace.journal;
    let (snapshot, start) = state.keyspace.with_locks(
        &Scope::everything(false),
        &mut Ledger::default(),
        |access| {
            (
                access.snapshot(),
                (!request.introduction.wants_only_snapshot).then(|| journal.follow_from_now()),
            )
        },
    );
    let (cursor, history, db) = start.map_or_else(
        || (None, journal.history(), 0),
        |(cursor, history, db)| (Some(cursor), history, db),
    );
    replica.progress.lock().sent = cursor.as_ref().map_or(u64::MAX, Cursor::offset);
    state.stats.own().add(Total::FullSyncs, 1);
    if request.resume.is_some() {
        send(
            state,
            out,
            format!("+FULLRESYNC {} {}\r\n", history.id, history.offset).as_bytes(),
        )
        .await?;
    }
    send_snapshot(state, out, snapshot, db, &request.introduction)
        .await
        .map(|()| cursor)
}

/// Takes in `REPLCONF ACK offset [FACK offset]`.
async fn listen(
    state: &State,
    replica: &Replica,
    mut from: ReadHalf<Stream>,
    mut input: Requests,
    reported: &Notify,
) -> io::Result<()> {
    loop {
        while input.parse(REPORT_LIMITS).map_err(io::Error::other)? {
            let words = input.ready().next().unwrap_or_default().after(1);
            let offset = |name: &[u8]| {
                words
                    .pairs()
                    .find(|pair| pair.0.eq_ignore_ascii_case(name))
                    .and_then(|pair| parse_digits(pair.1))
            };
            if let Some(applied) = offset(b"ack") {
                let mut progress = replica.progress.lock();
                (progress.applied, progress.synced) = (
                    applied.max(progress.applied),
                    offset(b"fack").max(progress.synced),
                );
                drop(progress);
                reported.notify_one();
                state.links.acknowledged.notify_waiters();
            }
            input.take(1);
        }
        input.buffer().reserve(REPORT_LIMITS.max_bulk);
        if from.read_buf(input.buffer()).await? == 0 {
            return Ok(());
        }
        replica.progress.lock().last_heard = Instant::now();
        replica.client.profile.lock().last_active = crate::system::unix_millis();
    }
}

/// Drops the replicas that have fallen silent or too far behind.
pub fn review_replicas(state: &State, config: &Config, now: i64) {
    let (journal, mut limit) = (
        &state.keyspace.journal,
        config.client_output_buffer_limit.replica,
    );
    // What the backlog keeps anyway costs nothing.
    if limit.hard > 0 {
        limit.hard = limit.hard.max(config.repl_backlog_size.0);
    }
    journal.limit_backlog(config.repl_backlog_size.0, limit.hard);
    let (offset, replicas) = (journal.mark().stream, state.links.replicas.lock().clone());
    for replica in replicas {
        let (progress, mut profile) = (*replica.progress.lock(), replica.client.profile.lock());
        profile.output = offset.saturating_sub(progress.sent) as usize;
        let reason = if profile.breaks(limit, now) {
            state.stats.own().add(Total::OutputLimitDisconnections, 1);
            "it is past its client-output-buffer-limit"
        } else if replica.reports
            && progress.is_online
            && progress.last_heard.elapsed() > Duration::from_secs(config.repl_timeout.into())
        {
            "it has been silent for longer than repl-timeout"
        } else {
            continue;
        };
        tracing::warn!("Dropping replica {}:{}: {reason}", replica.ip, replica.port);
        replica.client.signal(Signal::KILL);
    }
}
