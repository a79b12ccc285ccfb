//! Holding a connection's replies until its writes are safe.

use std::cell::Cell;

use tokio::task::yield_now;

use super::connection::Connection;
use super::grouping::Work;
use crate::config::Fsync;
use crate::persist::LogFailure;
use crate::resp::Reply;
use crate::threads::{let_ready_tasks_run, serves_alone};

/// Among several threads, a client that has waited for other writers in vain does not wait for its next few writes.
const WRITES_ALONE: u8 = 8;
/// So many bytes are written at once, while they are in the cache. Sharing the call would save less.
const WORTH_WRITING: u64 = 128 * 1024;
/// For so long after it has served a reader, a thread expects more, and keeps them from waiting for the disk.
const READERS_NANOSECONDS: u64 = 100_000_000;

thread_local! {
    /// The clock's reading when the thread last ran requests that changed nothing.
    static LATEST_READER: Cell<u64> = const { Cell::new(0) };
}

#[inline]
pub(super) fn note_reader(tick: u64) {
    LATEST_READER.set(tick);
}

impl Connection {
    /// Waits until the client's writes are as safe as `appendfsync` promises. No lock is held.
    pub(super) async fn secure_writes(&mut self, work: &Work) -> Result<(), LogFailure> {
        let log = &self.node.persistence.log;
        let mark = self.session.mark();
        if std::mem::replace(&mut self.secured, mark).stream != mark.stream {
            self.node.keyspace.journal.stream_grew.notify_waiters();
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
        if !needs_sync && mark.log.saturating_sub(log.written()) < WORTH_WRITING {
            self.let_other_writers_join().await;
        }
        while !is_safe() {
            let progress = log.progress.notified();
            log.health()?;
            if !needs_sync {
                log.flush();
            } else if !is_safe() {
                let clock = &self.node.clock;
                let has_readers =
                    clock.nanoseconds(LATEST_READER.get(), clock.ticks()) < READERS_NANOSECONDS;
                log.request_shared_sync(!has_readers && !work.is_pipeline())
                    .await;
                progress.await;
            }
        }
        Ok(())
    }

    /// Other clients that are ready add their writes first, and all share one system call.
    async fn let_other_writers_join(&mut self) {
        if serves_alone() {
            let_ready_tasks_run().await;
        } else if self.writes_alone > 0 {
            self.writes_alone -= 1;
        } else {
            let logged = self.node.keyspace.journal.logged();
            yield_now().await;
            if self.node.keyspace.journal.logged() == logged {
                self.writes_alone = WRITES_ALONE;
            }
        }
    }

    /// The writes are in memory, and may or may not reach the disk. Their replies would promise more.
    #[cold]
    pub(super) fn withhold_replies(&mut self, failure: &LogFailure, was_flushed: bool) {
        self.wire.output = Reply::new(self.wire.output.protocol);
        if was_flushed {
            self.wire.output.error(format_args!(
                "{failure}. The latest writes on this connection may or may not last."
            ));
        }
    }
}
