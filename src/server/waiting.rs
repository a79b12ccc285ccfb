//! A connection that runs no requests for a while. It is a parked task, and its socket goes on.

use std::pin::{Pin, pin};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::connection::{Connection, Ending};
use crate::clients::Signal;
use crate::dispatch::interruption::{Blocking, Delay, Waiting};
use crate::dispatch::session::Session;
use crate::keyspace::Obstacle;
use crate::node::{Condition, Node};
use crate::resp::Reply;

const POLL: Duration = Duration::from_millis(1);

/// Waits in order of arrival while `must_wait`, which only the first in line keeps asking.
async fn wait_in_line(node: &Node, line: &Mutex<()>, must_wait: impl Fn() -> bool) {
    let _head = line.lock().await;
    while must_wait() && !node.conditions.get().contains(Condition::SCRIPT_BUSY) {
        sleep(POLL).await;
    }
}

impl Connection {
    /// Keeps the socket going for a moment.
    async fn idle(&mut self) -> Result<(), Ending> {
        if self.client.has(Signal::KILL) {
            return Err(Ending::Killed);
        }
        self.enforce_limits()?;
        if self.wire.has_had_its_turn() {
            self.wire.take_turns().await;
        } else {
            self.wire.exchange(true).await;
        }
        Ok(())
    }

    pub(super) async fn flush(&mut self) -> Result<(), Ending> {
        while !self.wire.is_flushed() {
            self.idle().await?;
        }
        Ok(())
    }

    /// Returns the event's outcome, or `None` after the socket or the client has had news.
    async fn idle_until<T>(&mut self, event: impl Future<Output = T>) -> Result<Option<T>, Ending> {
        tokio::select! {
            biased;
            outcome = event => Ok(Some(outcome)),
            outcome = self.idle() => outcome.map(|()| None),
        }
    }

    /// As in Redis, a client that is blocked or paused is given up once it has left.
    async fn end_if_left(&mut self) -> Result<(), Ending> {
        if self.wire.has_input_ended || self.client.has(Signal::FINISH) {
            self.flush().await?;
            return Err(Ending::Left);
        }
        Ok(())
    }

    /// Waits until the next request is worth trying again. What has been received runs, whether or
    /// not the client is still there.
    pub(super) async fn wait_out(&mut self, delay: Delay) -> Result<(), Ending> {
        let node = self.node;
        let turn = self.session.turn.take();
        self.is_paused = matches!(delay, Delay::Pause(_));
        let mut wait = pin!(async move {
            let Delay::Keys(obstacle) = delay else {
                drop(turn);
                match delay {
                    Delay::Pause(conditions) => node.conditions.change_from(conditions).await,
                    Delay::Memory => {
                        wait_in_line(node, &node.memory_line, || {
                            node.is_short_of_memory(&node.config())
                        })
                        .await
                    }
                    _ => {
                        wait_in_line(node, &node.script_line, || {
                            node.scripts.watchdog.slow_scripts() >= node.threads
                        })
                        .await
                    }
                }
                return None;
            };
            Some(Box::new(
                node.keyspace
                    .wait_for(obstacle, *turn.unwrap_or_default())
                    .await,
            ))
        });
        self.session.turn = loop {
            if self.is_paused {
                self.end_if_left().await?;
            }
            if let Some(turn) = self.idle_until(&mut wait).await? {
                break turn;
            }
        };
        self.is_paused = false;
        self.wire.begin_turn();
        Ok(())
    }

    /// Does something that needs locks, once it can have them.
    pub(super) async fn once_unlocked<R>(
        &mut self,
        attempt: impl Fn(&mut Session) -> Result<R, Obstacle>,
    ) -> R {
        loop {
            match attempt(&mut self.session) {
                Ok(result) => return result,
                Err(obstacle) => {
                    let turn = *self.session.turn.take().unwrap_or_default();
                    self.session.turn =
                        Some(Box::new(self.node.keyspace.wait_for(obstacle, turn).await));
                }
            }
        }
    }

    fn take_timer(&mut self, deadline: Instant) -> Pin<Box<Sleep>> {
        let Some(mut timer) = self.timer.take() else {
            return Box::pin(sleep_until(deadline));
        };
        timer.as_mut().reset(deadline);
        timer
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
        let mut timer = deadline.map(|deadline| self.take_timer(deadline));
        self.client.info.lock().is_blocked = true;
        while deadline.is_none_or(|deadline| Instant::now() < deadline)
            && !self.client.has(Signal::UNBLOCK)
        {
            let news = news();
            if is_over() {
                break;
            }
            self.end_if_left().await?;
            let event = async {
                match &mut timer {
                    Some(timer) => tokio::select! { _ = news => {}, () = timer => {} },
                    None => _ = news.await,
                }
            };
            self.idle_until(event).await?;
        }
        self.timer = timer;
        let mut info = self.client.info.lock();
        info.is_blocked = false;
        info.last_active = crate::system::unix_millis();
        Ok(self.client.take(Signal::UNBLOCK))
    }

    /// The answer to a command that blocked. `write` makes it, unless the wait was cut short with an error.
    fn answer_for(&self, signal: Signal, write: impl FnOnce(&mut Reply)) -> Reply {
        let mut reply = Reply::new(self.wire.output.protocol);
        let error = if signal.contains(Signal::UNBLOCK_WITH_ERROR) {
            Some("UNBLOCKED client unblocked via CLIENT UNBLOCK")
        } else if signal.contains(Signal::UNBLOCK_FOR_NEW_ROLE) {
            Some(
                "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
            )
        } else {
            None
        };
        match error {
            Some(text) => reply.error(text),
            None => write(&mut reply),
        }
        reply
    }

    fn send_answer(&mut self, answer: &[u8]) {
        if self.session.wants_answer() {
            self.wire.output.raw(answer);
        }
    }

    pub(super) async fn wait_to_be_served(&mut self, blocking: Blocking) -> Result<(), Ending> {
        let waiter = &blocking.waiter;
        let ended = self
            .block(
                blocking.timeout,
                || waiter.is_served(),
                std::future::pending::<()>,
            )
            .await;
        let served = self
            .once_unlocked(|session| session.stop_blocking(waiter))
            .await;
        let signal = ended?;
        let mut answer = served.unwrap_or_else(|| self.answer_for(signal, Reply::null_array));
        self.session.count_unblocked(&blocking, answer.flatten());
        self.send_answer(answer.flatten());
        Ok(())
    }

    pub(super) async fn wait_for_copies(&mut self, waiting: Waiting) -> Result<(), Ending> {
        let node = self.node;
        let news = || {
            let acknowledged = node.peers.acknowledged.notified();
            let synced = node.persistence.log.progress.notified();
            async {
                tokio::select! { () = acknowledged => {}, () = synced => {} }
            }
        };
        let signal = self
            .block(waiting.timeout, || waiting.is_over(node), news)
            .await?;
        let mut answer = self.answer_for(signal, |reply| waiting.answer(node, reply));
        if let Some(error) = answer.flatten().strip_prefix(b"-") {
            node.stats.note_error(error);
        }
        self.send_answer(answer.flatten());
        Ok(())
    }
}
