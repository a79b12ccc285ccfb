//! One client, from its first request to its last reply.

use std::io;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::{Instant, sleep, sleep_until};

use super::buffers;
use super::wire::{Wire, close_gently};
use crate::command::{BlockedPop, Catalog, Interruption, Session, SyncRequest, Waiting};
use crate::config::Fsync;
use crate::journal::Mark;
use crate::persist::LogFailure;
use crate::replication::feed;
use crate::resp::Reply;
use crate::state::{Listing, Signal, State, Total};
use crate::transport::Stream;

/// Behind this much unsent output, requests wait for the client to read.
const BACKED_UP: usize = 64 << 20;
const SHORT_OUTPUT: usize = 16 * 1024;
const UNAUTHENTICATED_BUFFER: usize = 1 << 20;
const FIRST_RETRY: Duration = Duration::from_millis(1);
const LAST_RETRY: Duration = Duration::from_millis(16);

/// Sending wakes the client, which costs more than several commands do. So the replies to this
/// many wait for the other pipelines that are ready, and one wake-up often serves them all.
const PIPELINE: u64 = 8;

/// Unlike `yield_now`, this makes no system call.
async fn let_ready_tasks_run() {
    let mut has_waited = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return std::task::Poll::Ready(());
        }
        context.waker().wake_by_ref();
        std::task::Poll::Pending
    })
    .await;
}

#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error("the client left")]
    Left,
    #[error("it was killed")]
    Killed,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is past client-query-buffer-limit")]
    InputLimit,
    #[error("it is past client-output-buffer-limit")]
    OutputLimit,
}

/// Why no more requests are being run.
enum Stop {
    NoInput,
    BackedUp,
    TurnIsOver,
    Interrupted(Box<Interruption>),
}

pub struct Connection {
    state: &'static State,
    client: Listing,
    session: Session,
    wire: Wire,
    /// The latest of its writes that the log and the replicas have been given.
    secured: Mark,
    reported_output: usize,
    is_postponed: bool,
}

impl Connection {
    pub fn new(
        state: &'static State,
        catalog: &'static Catalog,
        client: Listing,
        stream: Stream,
    ) -> Box<Self> {
        let (session, wire) = (
            Session::new(state, catalog, client.clone()),
            Wire::new(state, client.clone(), stream),
        );
        Box::new(Self {
            state,
            client,
            session,
            wire,
            secured: Mark::default(),
            reported_output: 0,
            is_postponed: false,
        })
    }

    pub async fn serve(mut self: Box<Self>) {
        let outcome = self.converse().await;
        while !self.session.release() {
            Box::pin(sleep(LAST_RETRY)).await;
        }
        Box::pin(self.finish(outcome)).await;
    }

    async fn finish(self: Box<Self>, outcome: Result<Option<SyncRequest>, Ending>) {
        let Self {
            state,
            client,
            wire,
            ..
        } = *self;
        let (mut stream, input) = wire.into_parts();
        match outcome {
            Ok(Some(request)) => feed(state, &client, stream, input, request).await,
            Ok(None) => {
                drop(client);
                close_gently(&mut stream).await;
            }
            Err(ending @ (Ending::InputLimit | Ending::OutputLimit)) => {
                let is_input = matches!(ending, Ending::InputLimit);
                state.stats.own().add(
                    if is_input {
                        Total::InputLimitDisconnections
                    } else {
                        Total::OutputLimitDisconnections
                    },
                    1,
                );
                tracing::warn!("Closed client {}: {ending}", client.socket.address);
            }
            Err(ending) => tracing::debug!("Closed client {}: {ending}", client.socket.address),
        }
    }

    /// The rarer waits are boxed, which keeps an idle connection small.
    async fn converse(&mut self) -> Result<Option<SyncRequest>, Ending> {
        let mut retry = FIRST_RETRY;
        loop {
            let (was_flushed, tried) = (self.wire.is_flushed(), self.session.commands());
            let mut stop = self.run_requests()?;
            if self.session.mark() != self.secured
                && let Err(failure) = self.secure_writes().await
            {
                if let Stop::Interrupted(interruption) = &stop
                    && let Interruption::Pop(pop) = &**interruption
                {
                    self.session.end_pop(pop, &mut Reply::default());
                }
                stop = self.withhold_replies(&failure, was_flushed);
            }
            if !matches!(stop, Stop::Interrupted(_)) {
                self.review()?;
            }
            let interruption = match stop {
                Stop::NoInput if self.wire.has_input_ended || self.client.has(Signal::FINISH) => {
                    Interruption::Close
                }
                Stop::Interrupted(interruption) => *interruption,
                Stop::TurnIsOver => {
                    self.wire.take_turns().await?;
                    continue;
                }
                Stop::NoInput | Stop::BackedUp => {
                    if self.session.commands() - tried >= PIPELINE {
                        let_ready_tasks_run().await;
                    }
                    self.wire
                        .exchange(matches!(stop, Stop::BackedUp) || self.reported_output > 0)
                        .await?;
                    continue;
                }
            };
            match interruption {
                Interruption::Close => return Box::pin(self.flush()).await.map(|()| None),
                Interruption::Sync(request) => {
                    return Box::pin(self.flush()).await.map(|()| Some(request));
                }
                Interruption::Pop(pop) => Box::pin(self.wait_to_pop(pop)).await?,
                Interruption::Wait(waiting) => Box::pin(self.wait_for_copies(waiting)).await?,
                Interruption::Retry => {
                    retry = if self.session.commands() == tried {
                        LAST_RETRY.min(retry * 2)
                    } else {
                        FIRST_RETRY
                    };
                    self.is_postponed = true;
                    Box::pin(self.idle_until(sleep(retry))).await?;
                    self.is_postponed = false;
                }
            }
        }
    }

    fn run_requests(&mut self) -> Result<Stop, Ending> {
        if self.client.has(Signal::KILL) {
            return Err(Ending::Killed);
        } else if self.client.has(Signal::UNBLOCK) {
            self.client.take(Signal::UNBLOCK);
        }
        self.wire.output.spare_buffer().map(buffers::borrow_output);
        loop {
            if self.wire.has_had_its_turn() {
                return Ok(Stop::TurnIsOver);
            }
            let (Some(input), output) = (&mut self.wire.input, &mut self.wire.output) else {
                return Ok(Stop::NoInput);
            };
            let limits = self.session.limits();
            let most_output = match self.session.config().client_output_buffer_limit.normal.hard {
                _ if !limits.authenticated => UNAUTHENTICATED_BUFFER,
                0 => BACKED_UP,
                hard => hard,
            };
            if output.len() > most_output {
                return Ok(Stop::BackedUp);
            }
            let interruption = match input.parse(limits) {
                Ok(true) => self.session.run(input, output, most_output),
                Ok(false) => return Ok(Stop::NoInput),
                Err(error) => {
                    self.state.stats.note_error(&error.to_string());
                    output.error(error);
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

    /// Waits until the client's writes are as safe as `appendfsync` promises. No lock is held.
    async fn secure_writes(&mut self) -> Result<(), LogFailure> {
        let (log, mark) = (&self.state.persistence.log, self.session.mark());
        if std::mem::replace(&mut self.secured, mark).stream != mark.stream {
            self.state.keyspace.journal.stream_grew.notify_waiters();
        }
        let needs_sync = self.session.config().appendfsync == Fsync::Always;
        let is_safe = || {
            !log.is_attached()
                || mark.log
                    <= if needs_sync {
                        log.synced()
                    } else {
                        log.written()
                    }
        };
        if is_safe() {
            return Ok(());
        }
        // Other clients that are ready add their writes first, and all share one system call.
        yield_now().await;
        while !is_safe() {
            let progress = log.progress.notified();
            log.health()?;
            if !needs_sync {
                log.flush();
            } else if !is_safe() {
                log.request_sync();
                progress.await;
            }
        }
        Ok(())
    }

    /// The writes are in memory, and may or may not reach the disk. Their replies would promise more.
    #[cold]
    fn withhold_replies(&mut self, failure: &LogFailure, was_flushed: bool) -> Stop {
        self.wire.output = Reply::new(self.wire.output.protocol);
        if was_flushed {
            self.wire.output.error(format_args!(
                "{failure}. The latest writes on this connection may or may not last."
            ));
        }
        Stop::Interrupted(Box::new(Interruption::Close))
    }

    /// Takes in mail, shows others the client's state, and holds the client to its limits.
    #[inline]
    fn review(&mut self) -> Result<(), Ending> {
        self.client.collect_mail(&mut self.wire.output);
        let (input, output) = (
            self.wire
                .input
                .as_ref()
                .filter(|input| !input.is_idle())
                .map_or(0, |input| input.memory()),
            self.wire.output.len(),
        );
        let (mut profile, limits) = (self.client.profile.lock(), self.session.limits());
        let has_traffic = (profile.traffic.received, profile.traffic.sent)
            != (self.wire.traffic.received, self.wire.traffic.sent);
        if has_traffic && (input > 0 || self.reported_output > 0) {
            profile.last_active = crate::system::unix_millis();
        }
        // A short reply is as good as sent.
        self.reported_output = if output > SHORT_OUTPUT { output } else { 0 };
        (
            profile.input,
            profile.output,
            profile.traffic,
            profile.is_postponed,
        ) = (
            input,
            self.reported_output,
            self.wire.traffic,
            self.is_postponed,
        );
        self.session.describe(&mut profile);
        let (queued, config) = (self.session.queued_bytes(), self.session.config());
        let hard = profile
            .output_limit(&config.client_output_buffer_limit)
            .hard;
        if input + queued
            > if limits.authenticated {
                config.client_query_buffer_limit.0
            } else {
                UNAUTHENTICATED_BUFFER
            }
        {
            Err(Ending::InputLimit)
        } else if hard > 0 && output > hard {
            Err(Ending::OutputLimit)
        } else {
            Ok(())
        }
    }

    /// Keeps the socket going for a moment, while no request is run.
    async fn idle(&mut self) -> Result<(), Ending> {
        if self.client.has(Signal::KILL) {
            return Err(Ending::Killed);
        }
        self.review()?;
        if self.wire.has_had_its_turn() {
            self.wire.take_turns().await?;
        } else {
            self.wire.exchange(true).await?;
        }
        Ok(())
    }

    /// Returns the event's outcome, or `None` after the socket or the client has had news.
    async fn idle_until<T>(&mut self, event: impl Future<Output = T>) -> Result<Option<T>, Ending> {
        if self.wire.has_input_ended || self.client.has(Signal::FINISH) {
            self.flush().await?;
            return Err(Ending::Left);
        }
        tokio::select! {
            biased;
            outcome = event => Ok(Some(outcome)),
            outcome = self.idle() => outcome.map(|()| None),
        }
    }

    async fn flush(&mut self) -> Result<(), Ending> {
        while !self.wire.is_flushed() {
            self.idle().await?;
        }
        Ok(())
    }

    /// Blocks until `is_over`, the timeout, or `CLIENT UNBLOCK`, whose signal it returns. `news`
    /// makes a future that ends when `is_over` may have changed.
    async fn block<F: Future>(
        &mut self,
        timeout: Option<Duration>,
        is_over: impl Fn() -> bool,
        news: impl Fn() -> F,
    ) -> Result<Signal, Ending> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        self.client.profile.lock().is_blocked = true;
        while deadline.is_none_or(|deadline| Instant::now() < deadline)
            && !self.client.has(Signal::UNBLOCK)
        {
            let news = news();
            if is_over() {
                break;
            }
            let event = async {
                match deadline {
                    Some(deadline) => {
                        tokio::select! { _ = news => {}, () = sleep_until(deadline) => {} }
                    }
                    None => _ = news.await,
                }
            };
            self.idle_until(event).await?;
        }
        let mut profile = self.client.profile.lock();
        (profile.is_blocked, profile.last_active) = (false, crate::system::unix_millis());
        Ok(self.client.take(Signal::UNBLOCK))
    }

    /// Answers for a wait that ended early, and says whether that was an error.
    fn refuse_if_unblocked(&self, signal: Signal, reply: &mut Reply) -> bool {
        let text = if signal.contains(Signal::UNBLOCK_WITH_ERROR) {
            "UNBLOCKED client unblocked via CLIENT UNBLOCK"
        } else if signal.contains(Signal::UNBLOCK_FOR_NEW_ROLE) {
            "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)"
        } else {
            return false;
        };
        self.state.stats.note_error(text);
        reply.error(text);
        true
    }

    fn answer(&mut self, reply: Reply) {
        if self.session.wants_replies() {
            self.wire.output.raw(&reply.into_bytes());
        }
    }

    async fn wait_to_pop(&mut self, pop: BlockedPop) -> Result<(), Ending> {
        let ended = self
            .block(
                pop.timeout,
                || pop.waiter.outcome.lock().is_some(),
                std::future::pending::<()>,
            )
            .await;
        let mut reply = Reply::new(self.wire.output.protocol);
        let is_served = self.session.end_pop(&pop, &mut reply);
        let signal = ended?;
        if !is_served && !self.refuse_if_unblocked(signal, &mut reply) {
            reply.null_array();
        }
        self.answer(reply);
        Ok(())
    }

    async fn wait_for_copies(&mut self, waiting: Waiting) -> Result<(), Ending> {
        let (state, mut reply) = (self.state, Reply::new(self.wire.output.protocol));
        let news = || {
            let (acknowledged, synced) = (
                state.links.acknowledged.notified(),
                state.persistence.log.progress.notified(),
            );
            async {
                tokio::select! { () = acknowledged => {}, () = synced => {} }
            }
        };
        let signal = self
            .block(waiting.timeout, || waiting.is_over(state), news)
            .await?;
        if !self.refuse_if_unblocked(signal, &mut reply) {
            waiting.answer(state, &mut reply);
        }
        self.answer(reply);
        Ok(())
    }
}
