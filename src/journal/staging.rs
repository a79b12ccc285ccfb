//! Where transactions wait for their turn in the journal.
//!
//! Each thread copies its transactions to a buffer of its own, under a ticket. So writers share one
//! counter and no lock. Whoever next reads the journal gathers the buffers in the order of the tickets.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use super::effects::{Commands, Outline, Transaction};
use crate::memory::{LockSet, STRIPES, each_of, own_stripe, prefetch_to_write};

/// A thread's buffer is gathered when it has this many bytes, if nobody has read it before.
pub const MOST_STAGED: usize = 32 * 1024;

struct Entry {
    ticket: u64,
    bytes: Range<usize>,
    outline: Outline,
    is_logged: bool,
    is_portable: bool,
}

#[derive(Default)]
pub struct Buffer {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
}

#[derive(Default)]
#[repr(align(128))]
struct Counters {
    tickets: AtomicU64,
    /// A bit for each buffer that has entries, which is set before their tickets are drawn.
    filled: AtomicU64,
    /// [`Mark::log`](super::Mark::log), with the transactions that are still here.
    logged: AtomicU64,
}

#[derive(Default)]
pub struct Staging {
    buffers: LockSet<Buffer>,
    counters: Counters,
}

impl Staging {
    #[inline]
    pub fn logged(&self) -> u64 {
        self.counters.logged.load(Relaxed)
    }

    #[inline(always)]
    pub fn prefetch_counters(&self) {
        prefetch_to_write(&raw const self.counters);
    }

    #[inline]
    pub fn count_logged(&self, transaction: &Transaction) {
        if let Some(len) = transaction.record_len() {
            self.counters.logged.fetch_add(len, Relaxed);
        }
    }

    /// Adds a transaction that has one form for all its readers. Returns whether to gather now.
    #[inline]
    pub fn add(&self, transaction: &Transaction) -> bool {
        let stripe = own_stripe();
        let mut held = self.buffers.holder();
        held.add(stripe);
        let buffer = held.get_mut(stripe);
        let start = buffer.bytes.len();
        buffer
            .bytes
            .extend_from_slice(transaction.for_replicas.bytes);
        if buffer.entries.is_empty() {
            self.counters.filled.fetch_or(1 << stripe, SeqCst);
        }
        self.count_logged(transaction);
        buffer.entries.push(Entry {
            ticket: self.counters.tickets.fetch_add(1, SeqCst),
            bytes: start..buffer.bytes.len(),
            outline: transaction.for_replicas.outline,
            is_logged: transaction.for_log.is_some(),
            is_portable: transaction.is_portable,
        });
        buffer.bytes.len() >= MOST_STAGED
    }

    /// Shows `take` every transaction so far, in order. One thread at a time may call this, and its
    /// empty `spares` trade places with the full buffers.
    pub fn gather(&self, spares: &mut [Buffer; STRIPES], mut take: impl FnMut(&Transaction)) {
        // Once every filled buffer is held at the same time, any ticket outside them is a later one.
        let mut held = self.buffers.holder();
        while let missing @ 1.. = self.counters.filled.load(SeqCst) & !held.writable() {
            each_of(missing).for_each(|stripe| held.add(stripe));
        }
        let stripes = held.writable();
        if stripes == 0 {
            return;
        }
        for stripe in each_of(stripes) {
            std::mem::swap(held.get_mut(stripe), &mut spares[stripe]);
        }
        self.counters.filled.fetch_and(!stripes, SeqCst);
        drop(held);

        let mut taken = [0; STRIPES];
        while let Some((stripe, entry)) = each_of(stripes)
            .filter_map(|stripe| Some((stripe, spares[stripe].entries.get(taken[stripe])?)))
            .min_by_key(|(_, entry)| entry.ticket)
        {
            taken[stripe] += 1;
            let commands = Commands {
                bytes: &spares[stripe].bytes[entry.bytes.clone()],
                outline: entry.outline,
            };
            take(&Transaction {
                for_log: entry.is_logged.then_some(commands),
                for_replicas: commands,
                is_portable: entry.is_portable,
            });
        }
        for stripe in each_of(stripes) {
            spares[stripe].entries.clear();
            spares[stripe].bytes.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    #[test]
    fn transactions_come_out_in_the_order_in_which_they_held_a_lock() {
        const EACH: u32 = 20_000;
        let staging = Staging::default();
        let next = Mutex::new(0u32);
        let gathered = Mutex::new((<[Buffer; STRIPES]>::default(), Vec::new()));
        let gather = || {
            let (spares, numbers) = &mut *gathered.lock();
            staging.gather(spares, |transaction| {
                numbers.push(u32::from_le_bytes(
                    transaction.for_replicas.bytes.try_into().unwrap(),
                ))
            });
        };
        let write = |gather_every: u32| {
            for round in 1..=EACH {
                let mut next = next.lock();
                let commands = Commands {
                    bytes: &next.to_le_bytes(),
                    outline: Outline::default(),
                };
                staging.add(&Transaction {
                    for_log: None,
                    for_replicas: commands,
                    is_portable: true,
                });
                *next += 1;
                drop(next);
                if round % gather_every == 0 {
                    gather();
                }
            }
        };
        std::thread::scope(|scope| {
            for gather_every in [1, 10, 100, EACH] {
                scope.spawn(move || write(gather_every));
            }
        });
        assert!(gathered.into_inner().1.into_iter().eq(0..4 * EACH));
    }
}
