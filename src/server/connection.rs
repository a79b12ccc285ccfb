//! One client, from its first request to its last reply.

use std::pin::Pin;

use tokio::time::Sleep;

use super::buffers;
use super::durability::note_reader;
use super::grouping::Work;
use super::wire::{Wire, close_gently};
use crate::clients::{Registration, Signal};
use crate::dispatch::interruption::{Interruption, SyncRequest};
use crate::dispatch::session::Session;
use crate::dispatch::table::CommandTable;
use crate::journal::Mark;
use crate::metrics::Total;
use crate::node::Node;
use crate::replication::feed;
use crate::resp::LONGEST_WRITE;
use crate::threads::let_ready_tasks_run;
use crate::transport::Stream;

/// Behind this much unsent output, requests wait for the client to read.
const BACKED_UP: usize = 64 << 20;
/// So much new output is sent before more requests run. It is then still in the cache, and the client reads
/// it meanwhile. With the reply that goes past this, it mostly fits one write.
const WORTH_SENDING: usize = LONGEST_WRITE / 4 * 3;
const SHORT_OUTPUT: usize = 16 * 1024;
const UNAUTHENTICATED_BUFFER: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(super) enum Ending {
    #[error("the client left")]
    Left,
    #[error("it was killed")]
    Killed,
    #[error("it is past client-query-buffer-limit")]
    InputLimit,
    #[error("it is past client-output-buffer-limit")]
    OutputLimit,
    #[error("it alone is past maxmemory-clients")]
    Evicted,
}

/// What becomes of a socket once its last reply has been sent.
enum Sequel {
    Close,
    AwaitExit,
    Feed(SyncRequest),
}

/// Why no more requests are being run.
enum Stop {
    NoInput,
    BackedUp,
    EnoughToSend,
    TurnIsOver,
    Interrupted(Box<Interruption>),
}

pub struct Connection {
    pub(super) node: &'static Node,
    pub(super) client: Registration,
    pub(super) session: Session,
    pub(super) wire: Wire,
    /// The latest of its writes that the log and the replicas have been given.
    pub(super) secured: Mark,
    /// How many more of its writes go to the log without waiting for others to join them.
    pub(super) writes_alone: u8,
    pub(super) is_paused: bool,
    /// That of its latest wait. Putting a timer off needs no system call, as starting one does.
    pub(super) timer: Option<Pin<Box<Sleep>>>,
    reported_output: usize,
}

impl Connection {
    pub fn new(
        node: &'static Node,
        table: &'static CommandTable,
        client: Registration,
        stream: Stream,
    ) -> Box<Self> {
        Box::new(Self {
            node,
            session: Session::new(node, table, client.clone()),
            wire: Wire::new(node, client.clone(), stream),
            client,
            secured: Mark::default(),
            writes_alone: 0,
            is_paused: false,
            timer: None,
            reported_output: 0,
        })
    }

    pub async fn serve(mut self: Box<Self>) {
        let outcome = self.converse().await;
        Box::pin(self.finish(outcome)).await;
    }

    async fn finish(mut self: Box<Self>, outcome: Result<Sequel, Ending>) {
        self.once_unlocked(Session::release).await;
        let Self {
            node,
            client,
            wire,
            session,
            ..
        } = *self;
        drop(session);
        let has_input_ended = wire.has_input_ended;
        let (mut stream, input) = wire.into_parts();
        match outcome {
            Ok(Sequel::Feed(request)) => feed(node, &client, stream, input, request).await,
            Ok(Sequel::AwaitExit) => std::mem::forget(stream),
            Ok(Sequel::Close) => {
                drop(client);
                if !has_input_ended || stream.has_goodbye() {
                    close_gently(&mut stream).await;
                }
            }
            Err(ending @ (Ending::InputLimit | Ending::OutputLimit | Ending::Evicted)) => {
                let total = match ending {
                    Ending::InputLimit => Total::InputLimitDisconnections,
                    Ending::Evicted => Total::EvictedClients,
                    _ => Total::OutputLimitDisconnections,
                };
                node.stats.own().add(total, 1);
                tracing::warn!("Closed client {}: {ending}", client.socket.address);
            }
            Err(ending) => tracing::debug!("Closed client {}: {ending}", client.socket.address),
        }
    }

    /// The rarer waits are boxed, which keeps an idle connection small.
    async fn converse(&mut self) -> Result<Sequel, Ending> {
        let sequel = loop {
            let was_flushed = self.wire.is_flushed();
            let commands_before = self.session.commands();
            let clock = &self.node.clock;
            let started = clock.ticks();
            let mut stop = self.run_requests()?;
            let work = Work {
                commands: self.session.commands() - commands_before,
                nanoseconds: clock.nanoseconds(started, clock.ticks()),
                reply_bytes: self.wire.output.len(),
            };
            if self.session.mark() == self.secured {
                if work.commands > 0 {
                    note_reader(started);
                }
            } else if let Err(failure) = self.secure_writes(&work).await {
                if let Stop::Interrupted(interruption) = &stop
                    && let Interruption::Block(blocking) = &**interruption
                {
                    Box::pin(self.once_unlocked(|session| session.stop_blocking(&blocking.waiter)))
                        .await;
                }
                self.withhold_replies(&failure, was_flushed);
                stop = Stop::Interrupted(Box::new(Interruption::Close));
            }
            if !matches!(stop, Stop::Interrupted(_)) {
                self.session.turn = None;
                self.enforce_limits()?;
            }
            let interruption = match stop {
                Stop::NoInput if self.wire.has_input_ended || self.client.has(Signal::FINISH) => {
                    Interruption::Close
                }
                Stop::Interrupted(interruption) => *interruption,
                Stop::EnoughToSend => {
                    self.wire.send().await;
                    continue;
                }
                Stop::TurnIsOver => {
                    self.wire.take_turns().await;
                    continue;
                }
                Stop::NoInput | Stop::BackedUp => {
                    if work.should_wait(self.client.id) {
                        self.wire.give_back_input();
                        let_ready_tasks_run().await;
                    }
                    self.wire
                        .exchange(matches!(stop, Stop::BackedUp) || self.reported_output > 0)
                        .await;
                    continue;
                }
            };
            match interruption {
                Interruption::Close => break Sequel::Close,
                Interruption::Exit => break Sequel::AwaitExit,
                Interruption::Sync(request) => break Sequel::Feed(request),
                Interruption::Block(blocking) => Box::pin(self.wait_to_be_served(blocking)).await?,
                Interruption::Wait(waiting) => Box::pin(self.wait_for_copies(waiting)).await?,
                Interruption::Delay(delay) => Box::pin(self.wait_out(delay)).await?,
            }
        };
        Box::pin(self.flush()).await?;
        Ok(sequel)
    }

    fn run_requests(&mut self) -> Result<Stop, Ending> {
        if self.client.has(Signal::KILL) {
            return Err(Ending::Killed);
        } else if self.client.has(Signal::UNBLOCK) {
            self.client.take(Signal::UNBLOCK);
        }
        if let Some(buffer) = self.wire.output.spare_buffer() {
            buffers::borrow_output(buffer);
            self.session.note_flushed();
        }
        let earlier_output = self.wire.output.len();
        loop {
            if self.wire.has_had_its_turn() {
                return Ok(Stop::TurnIsOver);
            }
            let Some(input) = &mut self.wire.input else {
                return Ok(Stop::NoInput);
            };
            let output = &mut self.wire.output;
            let limits = self.session.limits();
            let config = self.session.config();
            let most_output = match config.client_output_buffer_limit.normal.hard {
                _ if !limits.authenticated => UNAUTHENTICATED_BUFFER,
                0 => config
                    .maxmemory_clients
                    .limit(config.maxmemory)
                    .map_or(BACKED_UP, |limit| limit.min(BACKED_UP)),
                hard => hard,
            };
            // Replies to writes would first wait for the log, and a limit counts all of a batch's, as in Redis.
            let enough = match self.session.mark() == self.secured && most_output == BACKED_UP {
                true => BACKED_UP.min(earlier_output + WORTH_SENDING),
                false => most_output,
            };
            if output.len() > most_output {
                return Ok(Stop::BackedUp);
            } else if output.len() > enough {
                return Ok(Stop::EnoughToSend);
            }
            let interruption = match self.session.run(input, output, enough) {
                Ok(true) => self.session.take_interruption(),
                Ok(false) => return Ok(Stop::NoInput),
                Err(error) => {
                    self.node.stats.note_error(output.written_error(error));
                    Some(Box::new(Interruption::Close))
                }
            };
            match interruption {
                Some(interruption) => return Ok(Stop::Interrupted(interruption)),
                None if input.is_idle() => return Ok(Stop::NoInput),
                None => {}
            }
        }
    }

    /// Takes in mail, shows others the client's state, and holds the client to its limits.
    #[inline]
    pub(super) fn enforce_limits(&mut self) -> Result<(), Ending> {
        self.client.collect_mail(&mut self.wire.output);
        let input = match &self.wire.input {
            Some(input) if !input.is_idle() => input.memory(),
            _ => 0,
        };
        let output = self.wire.output.len();
        let limits = self.session.limits();
        let mut info = self.client.info.lock();
        let has_traffic = info.traffic.received != self.wire.traffic.received
            || info.traffic.sent != self.wire.traffic.sent;
        if has_traffic && (input > 0 || self.reported_output > 0) {
            info.last_active = crate::system::unix_millis();
        }
        // A short reply is as good as sent.
        self.reported_output = if output > SHORT_OUTPUT { output } else { 0 };
        info.input = input;
        info.output = self.reported_output;
        info.traffic = self.wire.traffic;
        info.is_postponed = self.is_paused;
        self.session.describe(&mut info);

        let queued = self.session.queued_bytes();
        let config = self.session.config();
        let most_input = if limits.authenticated {
            config.client_query_buffer_limit.0
        } else {
            UNAUTHENTICATED_BUFFER
        };
        let most_output = info.output_limit(&config.client_output_buffer_limit).hard;
        if input + queued > most_input {
            return Err(Ending::InputLimit);
        } else if most_output > 0 && output > most_output {
            return Err(Ending::OutputLimit);
        }
        let Some(limit) = config.maxmemory_clients.limit(config.maxmemory) else {
            return Ok(());
        };
        if info.memory() > limit && info.is_evictable() {
            // The background may have evicted it first, and counted that.
            return Err(match self.client.signal_first(Signal::KILL) {
                true => Ending::Evicted,
                false => Ending::Killed,
            });
        }
        // Left to the background, this would come after keys had been evicted to make room.
        let total = self.node.clients.count_memory(&mut info);
        drop(info);
        if total.is_some_and(|total| total > limit) {
            self.node.evict_clients(limit);
        }
        Ok(())
    }
}
