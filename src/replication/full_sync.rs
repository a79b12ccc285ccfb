//! Sending a snapshot to a replica.

use std::io::{self, BufReader, Seek, Write};
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::config::SnapshotFormat;
use crate::journal::random_id;
use crate::keyspace::Snapshot;
use crate::persist::{ImageOptions, write_image};
use crate::state::{Introduction, State, Total};

const QUEUED_PIECES: usize = 4;
const PIECE: usize = 256 * 1024;
const KEEP_ALIVE: Duration = Duration::from_secs(1);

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

pub async fn send(
    state: &State,
    out: &mut (impl AsyncWrite + Unpin),
    bytes: &[u8],
) -> io::Result<()> {
    out.write_all(bytes).await?;
    state
        .stats
        .own()
        .add(Total::ReplicationBytesOut, bytes.len());
    out.flush().await
}

pub async fn send_snapshot(
    state: &State,
    out: &mut (impl AsyncWrite + Unpin),
    snapshot: Snapshot,
    stream_db: usize,
    replica: &Introduction,
) -> io::Result<()> {
    let (config, takes_eof_mark) = (state.config(), replica.takes_eof_mark);
    let format = if replica.takes_compact {
        SnapshotFormat::Compact
    } else {
        SnapshotFormat::Redis
    };
    let options = ImageOptions {
        stream_db: Some(stream_db),
        ..ImageOptions::new(format, &config)
    };
    let patience = Duration::from_secs(config.repl_timeout.into());
    let (sender, mut pieces) = mpsc::channel(QUEUED_PIECES);
    let writing = tokio::task::spawn_blocking(move || {
        let mut pipe = Pipe(sender);
        if takes_eof_mark {
            let mark = random_id();
            pipe.write_all(format!("$EOF:{mark}\r\n").as_bytes())?;
            write_image(&mut pipe, snapshot, &options)?;
            return pipe.write_all(mark.as_bytes());
        }
        // This replica needs the length first, which only writing the snapshot tells.
        let mut file = tempfile::tempfile_in(&config.dir)?;
        write_image(&mut file, snapshot, &options)?;
        pipe.write_all(format!("${}\r\n", file.stream_position()?).as_bytes())?;
        file.rewind()?;
        io::copy(&mut BufReader::with_capacity(PIECE, file), &mut pipe).map(drop)
    });
    let mut has_begun = false;
    loop {
        match timeout(KEEP_ALIVE, pieces.recv()).await {
            Ok(None) => return writing.await?,
            Ok(Some(piece)) => {
                has_begun = true;
                timeout(patience, send(state, out, &piece)).await??;
            }
            Err(_) if has_begun => {}
            Err(_) => send(state, out, b"\n").await?,
        }
    }
}
