//! A replica's connection to its primary.

use std::io;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use redis_protocol::resp2::decode::decode;
use redis_protocol::resp2::types::OwnedFrame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use tokio::time::timeout;

use crate::clients::{Registration, Role, Socket};
use crate::config::Endpoint;
use crate::dispatch::replay::ReplayError;
use crate::metrics::Total;
use crate::node::Node;
use crate::persist::ImageError;
use crate::resp::{ProtocolError, Requests, encode_command};
use crate::transport::{self, Stream};

const READ_SIZE: usize = 64 * 1024;
const MAX_LINE: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),

    #[error("the primary answered {command} with {answer:?}")]
    Refused {
        command: &'static str,
        answer: String,
    },
    #[error("the primary sent {0}")]
    Garbled(&'static str),
    #[error("the primary's stream is malformed: {0}")]
    Protocol(#[from] ProtocolError),
    #[error("the primary's snapshot cannot be loaded: {0}")]
    Image(#[from] ImageError),
    #[error("the primary's stream cannot be applied: {0}")]
    Replay(#[from] ReplayError),
}

pub struct Link {
    pub node: &'static Node,
    /// The `REPLICAOF` that it serves.
    pub epoch: u64,
    pub client: Registration,
    pub input: Requests,
    stream: Stream,
    last_heard: Instant,
}

fn patience(node: &Node) -> Duration {
    Duration::from_secs(node.config().repl_timeout.into())
}

impl Link {
    pub async fn connect(
        node: &'static Node,
        primary: &Endpoint,
        epoch: u64,
    ) -> Result<Self, LinkError> {
        let connect = async {
            let config = node.config();
            let (stream, socket) =
                transport::connect(&config, primary, config.tls_replication, |tcp| {
                    Socket::of_tcp(tcp, tcp.peer_addr()?)
                })
                .await?;
            let client = node.clients.add(socket);
            client.info.lock().role = Role::Primary;
            Ok(Self {
                node,
                epoch,
                client,
                input: Requests::default(),
                stream,
                last_heard: Instant::now(),
            })
        };
        timeout(patience(node), connect)
            .await
            .map_err(io::Error::from)?
    }

    pub async fn send(&mut self, command: &[&[u8]]) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, command);
        let write = async {
            self.stream
                .write_all(&bytes)
                .await
                .and(self.stream.flush().await)
        };
        timeout(patience(self.node), write).await?
    }

    /// Adds some bytes to the input. Cancelling this loses none.
    pub async fn receive(&mut self) -> io::Result<()> {
        let node = self.node;
        let buffer = self.input.buffer();
        buffer.reserve(READ_SIZE);
        let mut epochs = node.peers.epoch.subscribe();
        let count = tokio::select! {
            biased;
            () = self.client.killed() => return Err(io::Error::other("CLIENT KILL closed the link")),
            _ = epochs.wait_for(|&epoch| epoch != self.epoch) => return Err(io::Error::other("REPLICAOF ended the link")),
            count = timeout(patience(node).saturating_sub(self.last_heard.elapsed()), self.stream.read_buf(buffer)) => count??,
        };
        if count == 0 {
            return Err(io::Error::other("the primary closed the connection"));
        }
        self.last_heard = Instant::now();
        node.peers.uplink.lock().last_heard = Some(self.last_heard);
        self.client.info.lock().last_active = crate::system::unix_millis();
        node.stats.own().add(Total::ReplicationBytesIn, count);
        Ok(())
    }

    /// The next line, with its end. A primary at work sends empty ones to show that it is alive.
    pub async fn line(&mut self) -> Result<BytesMut, LinkError> {
        loop {
            let buffer = self.input.buffer();
            match memchr::memchr(b'\n', buffer) {
                Some(0) => buffer.advance(1),
                Some(end) => return Ok(buffer.split_to(end + 1)),
                None if buffer.len() > MAX_LINE => {
                    return Err(LinkError::Garbled("an endless line"));
                }
                None => self.receive().await?,
            }
        }
    }

    /// Sends a command, and returns its status reply.
    pub async fn ask(
        &mut self,
        command: &'static str,
        arguments: &[&[u8]],
    ) -> Result<String, LinkError> {
        self.send(&[&[command.as_bytes()], arguments].concat())
            .await?;
        let line = self.line().await?;
        match line.starts_with(b"+").then(|| decode(&line)) {
            Some(Ok(Some((OwnedFrame::SimpleString(status), _)))) => {
                Ok(String::from_utf8_lossy(&status).into())
            }
            _ => Err(LinkError::Refused {
                command,
                answer: String::from_utf8_lossy(line.trim_ascii_end()).into(),
            }),
        }
    }
}
