//! Sending together the replies of the connections that are ready together.
//!
//! A send wakes a client that has gone to sleep, which costs as much as dozens of commands do. One
//! wake-up often serves all the replies that follow it closely.

use std::cell::Cell;

/// A client mostly stays awake between the replies to fewer commands, unless those are slow.
const PIPELINE: u64 = 8;
const SLOW_NANOSECONDS: u64 = 3_000;
/// Beside longer work, a wake-up costs too little to be worth a delay.
const LONG_NANOSECONDS: u64 = 200_000;
/// A longer reply keeps its client busy, and would leave the cache while it waited.
const LONG_REPLY: usize = 32 * 1024;

thread_local! {
    static LATEST_CLIENT: Cell<u64> = const { Cell::new(0) };
}

/// What a connection has done with the requests that arrived together.
pub struct Work {
    pub commands: u64,
    pub nanoseconds: u64,
    pub reply_bytes: usize,
}

impl Work {
    #[inline]
    pub fn is_pipeline(&self) -> bool {
        self.commands >= PIPELINE
    }

    /// Whether its replies should wait for the other connections that are ready. A client that has
    /// the thread to itself would only wake another thread by that.
    #[inline]
    pub fn should_wait(&self, client_id: u64) -> bool {
        let has_company = self.commands > 0 && LATEST_CLIENT.replace(client_id) != client_id;
        has_company
            && (self.is_pipeline() || self.nanoseconds >= SLOW_NANOSECONDS)
            && self.nanoseconds < LONG_NANOSECONDS
            && self.reply_bytes < LONG_REPLY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(commands: u64, nanoseconds: u64, reply_bytes: usize) -> Work {
        Work {
            commands,
            nanoseconds,
            reply_bytes,
        }
    }

    #[test]
    fn only_short_replies_to_some_work_wait() {
        let cases = [
            (work(16, 1_000, 100), true),
            (work(1, 10_000, 100), true),
            (work(1, 500, 100), false),
            (work(0, 10_000, 100), false),
            (work(16, 900_000, 100), false),
            (work(16, 10_000, 100_000), false),
        ];
        for (client_id, (work, waits)) in (1..).zip(cases) {
            assert_eq!(work.should_wait(client_id), waits, "case {client_id}");
        }
    }

    #[test]
    fn a_client_waits_only_after_another_has_had_the_thread() {
        let waits = [7, 7, 8, 7, 7].map(|id| work(16, 1_000, 100).should_wait(id));
        assert_eq!(waits, [true, false, true, true, false]);
    }
}
