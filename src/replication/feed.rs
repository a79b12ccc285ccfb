//! Being a primary: feeding one replica from the backlog, which never makes a writer wait.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, ReadHalf, WriteHalf};
use tokio::sync::Notify;

use super::full_sync::{send, send_snapshot};
use crate::clients::{ClientHandle, Role, Signal};
use crate::config::Config;
use crate::dispatch::interruption::SyncRequest;
use crate::journal::Cursor;
use crate::metrics::Total;
use crate::node::Node;
use crate::peers::{Replica, ReplicaProgress};
use crate::resp::{Limits, Requests};
use crate::text::parse_digits;
use crate::threads;
use crate::transport::Stream;

/// A replica sends only short reports.
const REPORT_LIMITS: Limits = Limits {
    max_bulk: 1024,
    authenticated: false,
};

pub async fn feed(
    node: &'static Node,
    client: &Arc<ClientHandle>,
    stream: Stream,
    input: Requests,
    request: SyncRequest,
) {
    let replica = Arc::new(Replica {
        client: client.clone(),
        node_id: request.capabilities.node_id.clone(),
        ip: request
            .capabilities
            .ip
            .clone()
            .unwrap_or_else(|| client.socket.ip().into()),
        port: request.capabilities.port,
        reports: request.resume.is_some(),
        progress: Mutex::new(ReplicaProgress {
            is_online: false,
            sent: u64::MAX,
            applied: 0,
            synced: None,
            last_heard: Instant::now(),
        }),
    });
    client.info.lock().role = Role::Replica;
    node.peers.replicas.lock().push(replica.clone());
    let portable = (request.capabilities.is_foreign()
        && replica.reports
        && !request.capabilities.wants_only_snapshot)
        .then(|| node.keyspace.journal.expect_foreign_replica());
    let (reader, writer) = tokio::io::split(stream);
    let reported = Notify::new();
    let outcome = tokio::select! {
        outcome = supply(node, &replica, writer, request, &reported) => outcome,
        outcome = listen(node, &replica, reader, input, &reported) => outcome,
        () = client.killed() => Ok(()),
    };
    node.peers
        .replicas
        .lock()
        .retain(|other| !Arc::ptr_eq(other, &replica));
    node.recompute_conditions();
    // It may soon be back, and can only go on from a stream that it understands.
    threads::spawn(async move {
        tokio::time::sleep(Duration::from_secs(node.config().repl_timeout.into())).await;
        drop(portable);
    });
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
    node: &'static Node,
    replica: &Replica,
    mut out: WriteHalf<Stream>,
    request: SyncRequest,
    reported: &Notify,
) -> io::Result<()> {
    let cursor = match resume(node, &mut out, &request).await? {
        Some(cursor) => cursor,
        None => {
            tracing::info!(
                "Starting a full sync for replica {}:{}",
                replica.ip,
                replica.port
            );
            let Some(cursor) = start_afresh(node, replica, &mut out, &request).await? else {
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
            if request.capabilities.takes_eof_mark {
                reported.notified().await;
            }
            cursor
        }
    };
    replica.progress.lock().is_online = true;
    node.recompute_conditions();
    let journal = &node.keyspace.journal;
    let mut bytes = Vec::new();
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
            send(node, &mut out, &bytes).await?;
        }
    }
}

async fn resume(
    node: &Node,
    out: &mut WriteHalf<Stream>,
    request: &SyncRequest,
) -> io::Result<Option<Cursor>> {
    let Some((id, next)) = request.resume.as_ref().filter(|(id, _)| id != b"?") else {
        return Ok(None);
    };
    let offset = u64::try_from(next.saturating_sub(1)).ok();
    let Some((cursor, history)) = offset.and_then(|offset| {
        node.keyspace
            .journal
            .follow_from(id, offset, request.capabilities.is_foreign())
    }) else {
        node.stats.own().add(Total::RefusedPartialSyncs, 1);
        return Ok(None);
    };
    node.stats.own().add(Total::PartialSyncs, 1);
    let answer = if request.capabilities.takes_new_id {
        format!("+CONTINUE {}\r\n", history.id)
    } else {
        "+CONTINUE\r\n".into()
    };
    send(node, out, answer.as_bytes())
        .await
        .map(|()| Some(cursor))
}

/// Sends all data. Returns where the stream goes on, unless the replica does not want it.
async fn start_afresh(
    node: &Node,
    replica: &Replica,
    out: &mut WriteHalf<Stream>,
    request: &SyncRequest,
) -> io::Result<Option<Cursor>> {
    let journal = &node.keyspace.journal;
    let (mut snapshot, start) = node.keyspace.with_all_locks(false, |keys| {
        (
            keys.snapshot(),
            (!request.capabilities.wants_only_snapshot)
                .then(|| journal.follow_from_now(request.capabilities.is_foreign())),
        )
    });
    if request.capabilities.skips_keys {
        snapshot.dbs.clear();
    }
    if request.capabilities.skips_functions {
        snapshot.libraries = Default::default();
    }
    let (cursor, history, db) = start.map_or_else(
        || (None, journal.history(), 0),
        |(cursor, history, db)| (Some(cursor), history, db),
    );
    replica.progress.lock().sent = cursor.as_ref().map_or(u64::MAX, Cursor::offset);
    node.stats.own().add(Total::FullSyncs, 1);
    if request.resume.is_some() {
        send(
            node,
            out,
            format!("+FULLRESYNC {} {}\r\n", history.id, history.offset).as_bytes(),
        )
        .await?;
    }
    send_snapshot(node, out, snapshot, db, &request.capabilities)
        .await
        .map(|()| cursor)
}

/// Takes in `REPLCONF ACK offset [FACK offset]`.
async fn listen(
    node: &Node,
    replica: &Replica,
    mut from: ReadHalf<Stream>,
    mut input: Requests,
    reported: &Notify,
) -> io::Result<()> {
    loop {
        while input.parse(REPORT_LIMITS).map_err(io::Error::other)? {
            let request = input.next_words();
            let words = request.args().after(1);
            let offset = |name: &[u8]| {
                words
                    .pairs()
                    .find(|pair| pair.0.eq_ignore_ascii_case(name))
                    .and_then(|pair| parse_digits(pair.1))
            };
            if let Some(applied) = offset(b"ack") {
                let mut progress = replica.progress.lock();
                progress.applied = applied.max(progress.applied);
                progress.synced = offset(b"fack").max(progress.synced);
                drop(progress);
                reported.notify_one();
                node.peers.acknowledged.notify_waiters();
            }
            drop(request);
            input.take(1);
        }
        input.buffer().reserve(REPORT_LIMITS.max_bulk);
        if from.read_buf(input.buffer()).await? == 0 {
            return Ok(());
        }
        replica.progress.lock().last_heard = Instant::now();
        replica.client.info.lock().last_active = crate::system::unix_millis();
    }
}

/// Drops the replicas that have fallen silent or too far behind.
pub fn drop_stale_replicas(node: &Node, config: &Config, now: i64) {
    let journal = &node.keyspace.journal;
    let mut limit = config.client_output_buffer_limit.replica;
    // What the backlog keeps anyway costs nothing.
    if limit.hard > 0 {
        limit.hard = limit.hard.max(config.repl_backlog_size.0);
    }
    journal.limit_backlog(config.repl_backlog_size.0, limit.hard);
    let offset = journal.mark().stream;
    let replicas = node.peers.replicas.lock().clone();
    for replica in replicas {
        let progress = *replica.progress.lock();
        let mut info = replica.client.info.lock();
        info.output = offset.saturating_sub(progress.sent) as usize;
        let reason = if info.breaks(limit, now) {
            node.stats.own().add(Total::OutputLimitDisconnections, 1);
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
