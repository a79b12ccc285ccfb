//! Sending a snapshot to a replica.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::codec::Dialect;
use crate::config::SnapshotFormat;
use crate::journal::random_id;
use crate::keyspace::Snapshot;
use crate::metrics::Total;
use crate::node::Node;
use crate::peers::ReplicaCapabilities;
use crate::persist::{ImageOptions, write_image};

const QUEUED_PIECES: usize = 4;
const PIECE: usize = 256 * 1024;
const KEEP_ALIVE: Duration = Duration::from_secs(1);
/// How long in all the snapshot waits for a replica, before the rest of it goes to a file.
const PATIENCE: Duration = Duration::from_millis(200);

/// Hands bytes from the thread that writes the snapshot to the task that has the socket.
struct Pipe(mpsc::Sender<Vec<u8>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(bytes.into())
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pipe {
    fn send_file(&mut self, mut file: File) -> io::Result<()> {
        file.rewind()?;
        io::copy(&mut BufReader::with_capacity(PIECE, file), self).map(drop)
    }
}

/// A snapshot holds on to deleted keys, so a slow replica must not make it last.
struct Spilling<'a> {
    pipe: &'a mut Pipe,
    /// `None` if there is nowhere to spill to.
    dir: Option<PathBuf>,
    patience: Duration,
    rest: Option<File>,
}

impl Write for Spilling<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(file) = &mut self.rest {
            return file.write(bytes);
        }
        let started = std::time::Instant::now();
        let has_room = Handle::current()
            .block_on(async { timeout(self.patience, self.pipe.0.reserve()).await.is_ok() });
        self.patience = self.patience.saturating_sub(started.elapsed());
        if !has_room && let Some(Ok(file)) = self.dir.take().map(tempfile::tempfile_in) {
            return self.rest.insert(file).write(bytes);
        }
        self.pipe.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub async fn send(
    node: &Node,
    out: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> io::Result<()> {
    out.write_all(bytes).await?;
    node.stats
        .own()
        .add(Total::ReplicationBytesOut, bytes.len());
    out.flush().await
}

pub async fn send_snapshot(
    node: &Node,
    out: &mut (impl AsyncWrite + Unpin),
    snapshot: Snapshot,
    stream_db: usize,
    replica: &ReplicaCapabilities,
) -> io::Result<()> {
    let config = node.config();
    let takes_eof_mark = replica.takes_eof_mark;
    let dialect = match replica {
        _ if !replica.is_foreign() => Dialect::Compact,
        ReplicaCapabilities {
            takes_valkey: true, ..
        } => Dialect::Valkey,
        _ => Dialect::Redis,
    };
    let options = ImageOptions {
        dialect,
        newest_compact: replica.newest_compact,
        stream_db: Some(stream_db),
        ..ImageOptions::new(SnapshotFormat::Compact, &config)
    };
    let repl_timeout = Duration::from_secs(config.repl_timeout.into());
    let (sender, mut pieces) = mpsc::channel(QUEUED_PIECES);
    let writing = tokio::task::spawn_blocking(move || {
        let mut pipe = Pipe(sender);
        if takes_eof_mark {
            let mark = random_id();
            pipe.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
            let mut sink = Spilling {
                pipe: &mut pipe,
                dir: Some(config.dir.clone()),
                patience: PATIENCE,
                rest: None,
            };
            write_image(&mut sink, snapshot, &options)?;
            if let Some(file) = sink.rest {
                pipe.send_file(file)?;
            }
            return pipe.write_all(mark.as_bytes());
        }
        // This replica needs the length first, which only writing the snapshot tells.
        let mut file = tempfile::tempfile_in(&config.dir)?;
        write_image(&mut file, snapshot, &options)?;
        pipe.write_all(format!("${}\r\n", file.stream_position()?).as_bytes())?;
        pipe.send_file(file)
    });
    let mut has_begun = false;
    loop {
        match timeout(KEEP_ALIVE, pieces.recv()).await {
            Ok(None) => return writing.await?,
            Ok(Some(piece)) => {
                has_begun = true;
                timeout(repl_timeout, send(node, out, &piece)).await??;
            }
            Err(_) if has_begun => {}
            Err(_) => send(node, out, b"\n").await?,
        }
    }
}
