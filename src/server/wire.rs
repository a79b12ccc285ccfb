//! Moving a connection's bytes. It reads while replies wait, since a client may send a whole
//! pipeline before it reads anything.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::futures::OwnedNotified;

use super::buffers;
use crate::clients::{ClientHandle, Traffic};
use crate::metrics::Total;
use crate::node::Node;
use crate::resp::{Reply, Requests};
use crate::transport::Stream;

/// How long one connection may keep its thread before the others have a turn.
const SLICE_NANOSECONDS: u64 = 1_000_000;
const LINGER: Duration = Duration::from_millis(100);

pub struct Wire {
    node: &'static Node,
    client: Arc<ClientHandle>,
    stream: Stream,
    /// `None` while no input is waiting.
    pub input: Option<Box<Requests>>,
    pub output: Reply,
    pub has_input_ended: bool,
    pub traffic: Traffic,
    needs_flush: bool,
    /// Whether the socket refuses replies. What the client sent before it left is still read.
    has_output_ended: bool,
    woken: Pin<Box<OwnedNotified>>,
    /// The clock's reading when the connection last got the thread.
    running_since: u64,
}

impl Wire {
    pub fn new(node: &'static Node, client: Arc<ClientHandle>, stream: Stream) -> Self {
        Self {
            node,
            woken: Box::pin(client.wake.clone().notified_owned()),
            client,
            stream,
            input: None,
            output: Reply::default(),
            has_input_ended: false,
            traffic: Traffic::default(),
            needs_flush: false,
            has_output_ended: false,
            running_since: node.clock.ticks(),
        }
    }

    #[inline]
    pub fn has_had_its_turn(&self) -> bool {
        self.node
            .clock
            .nanoseconds(self.running_since, self.node.clock.ticks())
            > SLICE_NANOSECONDS
    }

    /// Also stops listening for the client's wake-ups, which go to only one listener.
    pub fn into_parts(self) -> (Stream, Requests) {
        (self.stream, *self.input.unwrap_or_default())
    }

    pub fn is_flushed(&self) -> bool {
        self.output.len() == 0 && !self.needs_flush
    }

    pub fn begin_turn(&mut self) {
        self.running_since = self.node.clock.ticks();
    }

    /// Lets the thread's next connection use the input buffer, unless something waits in it.
    #[inline]
    pub fn give_back_input(&mut self) {
        if let Some(input) = self.input.take_if(|input| input.is_idle()) {
            buffers::return_input(input);
        }
    }

    /// Sends what the socket takes now.
    pub async fn send(&mut self) {
        std::future::poll_fn(|context| Poll::Ready(self.write(context))).await;
    }

    /// The same, and then lets other connections run. One of them may be on a thread that waits for
    /// this core, which the kernel would leave waiting for milliseconds.
    pub async fn take_turns(&mut self) {
        self.send().await;
        std::thread::yield_now();
        tokio::task::yield_now().await;
        self.begin_turn();
    }

    /// Sends and receives, until there is new input, a backed-up socket has taken more, or
    /// somebody wakes the client. Cancelling it loses nothing.
    #[inline]
    pub async fn exchange(&mut self, is_backed_up: bool) {
        let mut has_waited = false;
        std::future::poll_fn(|context| {
            if std::mem::replace(&mut has_waited, true) {
                self.running_since = self.node.clock.ticks();
            }
            let has_sent = self.write(context);
            let has_received = self.read(context);
            let is_woken = !has_received && self.woken.as_mut().poll(context).is_ready();
            if is_woken {
                self.woken.set(self.client.wake.clone().notified_owned());
            }
            let has_room = has_sent && (is_backed_up || !self.is_flushed());
            if has_received || is_woken || has_room {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await
    }

    /// Returns whether there is less to send.
    #[inline]
    fn write(&mut self, context: &mut Context) -> bool {
        if !self.has_output_ended
            && let Ok(has_sent) = self.try_write(context)
        {
            return has_sent;
        }
        let had_output = !self.is_flushed();
        self.has_output_ended = true;
        self.needs_flush = false;
        self.output = Reply::new(self.output.protocol);
        had_output
    }

    #[inline]
    fn try_write(&mut self, context: &mut Context) -> io::Result<bool> {
        let mut has_sent = false;
        while self.output.len() > 0 && !(has_sent && self.has_had_its_turn()) {
            let stream = Pin::new(&mut self.stream);
            let written = match self.output.only_piece() {
                Some(bytes) => stream.poll_write(context, bytes),
                None => stream.poll_write_vectored(context, &self.output.next_pieces()),
            };
            let Poll::Ready(count) = written? else {
                break;
            };
            self.output.consume(count);
            self.count(Total::Writes, Total::BytesOut, count);
            self.traffic.sent += count as u64;
            has_sent = true;
            self.needs_flush = true;
        }
        self.output.drop_sent();
        if self.needs_flush && Pin::new(&mut self.stream).poll_flush(context)?.is_ready() {
            has_sent = true;
            self.needs_flush = false;
        }
        if let Some(buffer) = self.output.spare_buffer() {
            buffers::return_output(buffer);
        }
        Ok(has_sent)
    }

    /// Returns whether anything arrived, or the input ended.
    #[inline]
    fn read(&mut self, context: &mut Context) -> bool {
        if self.has_input_ended {
            return false;
        }
        let buffer = self
            .input
            .get_or_insert_with(buffers::borrow_input)
            .buffer_with_room();
        let outcome = pin!(self.stream.read_buf(buffer)).poll(context);
        let count = match outcome {
            Poll::Pending => {
                self.give_back_input();
                return false;
            }
            // A connection that was reset has ended like any other.
            Poll::Ready(count) => count.unwrap_or(0),
        };
        self.has_input_ended = count == 0;
        self.count(Total::Reads, Total::BytesIn, count);
        self.traffic.received += count as u64;
        true
    }

    #[inline]
    fn count(&self, calls: Total, bytes: Total, count: usize) {
        let stats = self.node.stats.own();
        stats.add(calls, 1);
        stats.add(bytes, count);
    }
}

/// Closing a socket that has unread input resets it, which could destroy the last reply on its way.
pub async fn close_gently(stream: &mut Stream) {
    let drain = async {
        stream.shutdown().await?;
        tokio::io::copy(stream, &mut tokio::io::sink()).await
    };
    _ = tokio::time::timeout(LINGER, drain).await;
}
