//! From a new connection to the point where the primary's stream begins.

use std::io::{self, Read};

use bytes::Buf;
use tokio::task::block_in_place;

use super::EOF_MARK;
use super::link::{Link, LinkError};
use crate::dispatch::replay::ReplayError;
use crate::keyspace::LockedKeys;
use crate::peers::{COMPACT_CAPABILITY, Failover, LinkPhase, NODE_CAPABILITY, checked_id};
use crate::persist::{Image, ImageError, read_image};
use crate::rdb::{COMPACT_VERSION, Reader};
use crate::text::parse_digits;

/// The first whose snapshots have version 80, which we read.
const VALKEY_RELEASE: &[u8] = b"9.0.0";

/// Brings the data up to where the stream goes on, and returns the stream's database there.
pub async fn synchronise(link: &mut Link) -> Result<usize, LinkError> {
    introduce(link).await?;
    let node = link.node;
    let journal = &node.keyspace.journal;
    let point = journal.resume_point();
    let (id, next) = point
        .as_ref()
        .map_or(("?".into(), "-1".into()), |(history, _)| {
            (history.id.clone(), (history.offset + 1).to_string())
        });
    let answer = ask_for_stream(link, &id, &next).await?;
    let is_id = |id: &str| checked_id(id.as_bytes()).is_some();
    match (&answer.split(' ').collect::<Vec<_>>()[..], point) {
        (["CONTINUE", new_id @ ..], Some((_, db))) => {
            if let Some(&new_id) = new_id
                .first()
                .filter(|&&new_id| is_id(new_id) && new_id != id)
            {
                under_locks(link, |_| journal.rename_history(new_id.into()))?;
                node.peers.disconnect_replicas();
            }
            tracing::info!("The primary accepted a partial resynchronization");
            Ok(db)
        }
        (&["FULLRESYNC", id, offset], _)
            if is_id(id)
                && let Ok(offset) = offset.parse() =>
        {
            node.peers
                .update_uplink(link.epoch, |uplink| uplink.phase = LinkPhase::Sync);
            let image = receive_image(link).await?;
            let db = image.stream_db;
            let keys = image.keys;
            let new_log = under_locks(link, |keys| {
                journal.restart(id.into(), offset, db);
                node.peers.disconnect_replicas();
                let new_log = node.persistence.replace_data(keys, image, &node.config());
                node.announce_flush();
                if let Err(error) = node.load_stored_functions(keys) {
                    tracing::warn!("Cannot load a function library from the primary: {error}");
                }
                new_log
            })?;
            new_log.into_iter().for_each(|task| task.spawn());
            tracing::info!("Loaded {keys} keys from the primary");
            Ok(db)
        }
        _ => Err(LinkError::Refused {
            command: "PSYNC",
            answer,
        }),
    }
}

/// In a failover, this is also what makes the other server the primary.
async fn ask_for_stream(link: &mut Link, id: &str, next: &str) -> Result<String, LinkError> {
    let node = link.node;
    if *node.peers.failover.lock() != Failover::InProgress {
        return link.ask("PSYNC", &[id.as_bytes(), next.as_bytes()]).await;
    }
    let answer = link
        .ask("PSYNC", &[id.as_bytes(), next.as_bytes(), b"FAILOVER"])
        .await;
    under_locks(link, |_| match &answer {
        Ok(_) => node.set_failover(Failover::None),
        Err(error) => node.abort_failover(&error.to_string()),
    })?;
    answer
}

/// Learns the id that the primary gives cluster clients, if it has one.
async fn ask_for_node_id(link: &mut Link) -> Result<(), LinkError> {
    link.send(&[b"CLUSTER", b"MYID"]).await?;
    if link.line().await?.starts_with(b"$") {
        let id = checked_id(link.line().await?.trim_ascii_end());
        link.node
            .peers
            .update_uplink(link.epoch, |uplink| uplink.node_id = id);
    }
    Ok(())
}

/// Does `work` if the link is still the one to follow.
fn under_locks<R>(link: &Link, work: impl FnOnce(&mut LockedKeys) -> R) -> Result<R, ReplayError> {
    let node = link.node;
    let if_wanted = |keys: &mut LockedKeys| node.peers.is_current(link.epoch).then(|| work(keys));
    block_in_place(|| node.keyspace.with_all_locks(true, if_wanted)).ok_or(ReplayError::Unwanted)
}

async fn introduce(link: &mut Link) -> Result<(), LinkError> {
    let config = link.node.config();
    if !config.masterauth.is_empty() {
        let credentials = [&config.masteruser[..], &config.masterauth];
        // A server without AUTH would repeat the password in its error.
        let hide = |error| match error {
            LinkError::Refused { command, answer } => LinkError::Refused {
                command,
                answer: answer.split('\'').next().unwrap_or_default().into(),
            },
            other => other,
        };
        link.ask(
            "AUTH",
            &credentials[usize::from(config.masteruser.is_empty())..],
        )
        .await
        .map_err(hide)?;
    }
    match link.ask("PING", &[]).await {
        // A user for replication needs no right to this.
        Err(LinkError::Refused { answer, .. }) if answer.starts_with("-NOPERM") => {}
        outcome => _ = outcome?,
    }
    if config.cluster_enabled {
        ask_for_node_id(link).await?;
    }
    let own_port = if config.tls_replication && config.tls_port > 0 {
        config.tls_port
    } else {
        config.port
    };
    let port = if config.replica_announce_port > 0 {
        config.replica_announce_port
    } else {
        own_port
    };
    link.ask(
        "REPLCONF",
        &[b"listening-port", port.to_string().as_bytes()],
    )
    .await?;
    if !config.replica_announce_ip.is_empty() {
        link.ask("REPLCONF", &[b"ip-address", &config.replica_announce_ip])
            .await?;
    }
    let mut own: Vec<_> = (1..=COMPACT_VERSION)
        .map(|version| format!("{COMPACT_CAPABILITY}{version}"))
        .collect();
    own.push(format!("{NODE_CAPABILITY}{}", link.node.run_id));
    let capabilities = ["eof", "psync2"]
        .into_iter()
        .chain(own.iter().map(String::as_str));
    let words: Vec<_> = capabilities
        .flat_map(|name| [b"capa", name.as_bytes()])
        .collect();
    link.ask("REPLCONF", &words).await?;
    // Valkey sends its newest RDB only to a replica of its own version. Redis has no such option.
    match link.ask("REPLCONF", &[b"version", VALKEY_RELEASE]).await {
        Ok(_) | Err(LinkError::Refused { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Lets the snapshot reader, which blocks, read from the link.
struct Blocking<'a>(&'a mut Link);

impl Read for Blocking<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.0.input.buffer().is_empty() {
            tokio::runtime::Handle::current().block_on(self.0.receive())?;
        }
        let buffer = self.0.input.buffer();
        let count = out.len().min(buffer.len());
        buffer.copy_to_slice(&mut out[..count]);
        Ok(count)
    }
}

/// Loads the snapshot beside the live data, which is served meanwhile and stays if this fails.
async fn receive_image(link: &mut Link) -> Result<Image, LinkError> {
    let header = link.line().await?;
    let config = link.node.config();
    let size = header
        .trim_ascii_end()
        .strip_prefix(b"$")
        .ok_or(LinkError::Garbled("no snapshot"))?;
    let (image, len, surplus) = block_in_place(|| -> Result<_, ImageError> {
        let mut reader = Reader::open(Blocking(link))?;
        Ok((
            read_image(&mut reader, &config, None)?,
            reader.offset(),
            reader.surplus().to_vec(),
        ))
    })?;
    let unread = link.input.buffer().split();
    link.input.buffer().extend(surplus.iter().chain(&unread));
    let is_whole = match size.strip_prefix(b"EOF:") {
        Some(mark) => {
            while link.input.buffer().len() < EOF_MARK {
                link.receive().await?;
            }
            link.input.buffer().split_to(EOF_MARK) == mark
        }
        None => parse_digits(size) == Some(len),
    };
    is_whole.then_some(image).ok_or(LinkError::Garbled(
        "a snapshot that does not end where it should",
    ))
}
