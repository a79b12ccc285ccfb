//! The counters behind `INFO`. Those on the path of every command are kept for each thread.

use std::collections::{BTreeMap, VecDeque};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use arrayvec::ArrayString;
use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::durations::{Durations, RANGES, range_of};

/// Scripts can make up error codes without end. Redis stops at the same number.
const MAX_ERROR_CODES: usize = 128;
const LONGEST_ERROR_CODE: usize = 32;
const RATE_SAMPLES: usize = 16;

type ErrorCode = ArrayString<LONGEST_ERROR_CODE>;

#[derive(Default)]
struct Counter(AtomicU64);

impl Counter {
    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Only one thread adds, so that needs no atomic operation.
    #[inline]
    fn add_own(&self, count: u64) {
        self.0.store(self.get() + count, Relaxed);
    }

    fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

#[derive(Clone, Copy)]
pub enum Count {
    Calls,
    Nanoseconds,
    Rejected,
    Failed,
}

#[derive(Clone, Copy)]
pub enum Total {
    BytesIn,
    BytesOut,
    Reads,
    Writes,
    ReplicationBytesIn,
    ReplicationBytesOut,
    Connections,
    RejectedConnections,
    InputLimitDisconnections,
    OutputLimitDisconnections,
    EvictedClients,
    FailedAuthentications,
    DeniedCertificates,
    DeniedCommands,
    DeniedKeys,
    DeniedChannels,
    Errors,
    Hits,
    Misses,
    FullSyncs,
    PartialSyncs,
    RefusedPartialSyncs,
    SkippedFromPrimary,
}

const TOTALS: usize = Total::SkippedFromPrimary as usize + 1;

/// One thread's counters.
#[repr(align(128))]
pub struct ThreadStats {
    commands: Box<[[Counter; 4]]>,
    durations: Box<[OnceLock<Box<[Counter; RANGES]>>]>,
    totals: [Counter; TOTALS],
}

impl ThreadStats {
    /// Counts a call that was not quick.
    pub fn count_duration(&self, command: usize, nanoseconds: u64) {
        let ranges = self.durations[command]
            .get_or_init(|| Box::new(std::array::from_fn(|_| Counter::default())));
        ranges[range_of(nanoseconds)].add_own(1);
    }

    #[inline(always)]
    pub fn count_call(&self, command: usize, nanoseconds: u64) {
        let counts = &self.commands[command];
        counts[Count::Calls as usize].add_own(1);
        counts[Count::Nanoseconds as usize].add_own(nanoseconds);
    }

    #[inline]
    pub fn count(&self, command: usize, what: Count, count: u64) {
        self.commands[command][what as usize].add_own(count);
    }

    #[inline]
    pub fn add(&self, total: Total, count: usize) {
        self.totals[total as usize].add_own(count as u64);
    }
}

/// Commands, bytes in and bytes out.
type Sample = [u64; 3];

#[derive(Default)]
pub struct Stats {
    /// The number of rows in the command table.
    commands: usize,
    threads: ThreadLocal<Box<ThreadStats>>,
    errors: Mutex<BTreeMap<ErrorCode, u64>>,
    unsupported: Mutex<BTreeMap<String, u64>>,
    samples: Mutex<VecDeque<(Instant, Sample)>>,
    peak_memory: AtomicU64,
    /// When that was noticed, in seconds since the Unix epoch.
    peak_memory_time: AtomicU64,
}

impl Stats {
    pub fn new(commands: usize) -> Self {
        Self {
            commands,
            ..Self::default()
        }
    }

    #[inline]
    pub fn own(&self) -> &ThreadStats {
        self.threads.get_or(|| {
            Box::new(ThreadStats {
                commands: (0..self.commands).map(|_| Default::default()).collect(),
                durations: (0..self.commands).map(|_| OnceLock::new()).collect(),
                totals: Default::default(),
            })
        })
    }

    /// A function that gives each total as it is now.
    pub fn totals(&self) -> impl Fn(Total) -> u64 + use<> {
        let mut sums = [0; TOTALS];
        for thread in &self.threads {
            for (sum, counter) in sums.iter_mut().zip(&thread.totals) {
                *sum += counter.get();
            }
        }
        move |total| sums[total as usize]
    }

    /// For each row of the command table, every [`Count`].
    pub fn commands(&self) -> Vec<[u64; 4]> {
        let mut sums = vec![[0; 4]; self.commands];
        for thread in &self.threads {
            let counters = thread.commands.as_flattened();
            for (sum, counter) in sums.as_flattened_mut().iter_mut().zip(counters) {
                *sum += counter.get();
            }
        }
        sums
    }

    /// For each row of the command table, how long its calls took, if it had any.
    pub fn durations(&self) -> Vec<Option<Durations>> {
        let threads: Vec<_> = self.threads.iter().collect();
        let durations_of = |command: usize, calls: u64| {
            let mut counts = [0; RANGES];
            let owns = threads.iter().map(|thread| &thread.durations[command]);
            for ranges in owns.filter_map(OnceLock::get) {
                for (count, range) in counts.iter_mut().zip(ranges.iter()) {
                    *count += range.get();
                }
            }
            Durations::new(calls, counts)
        };
        let commands = self.commands().into_iter().enumerate();
        commands
            .map(|(command, [calls, ..])| (calls > 0).then(|| durations_of(command, calls)))
            .collect()
    }

    pub fn commands_processed(&self) -> u64 {
        self.threads
            .iter()
            .flat_map(|thread| &thread.commands)
            .map(|counts| counts[Count::Calls as usize].get())
            .sum()
    }

    pub fn note_error(&self, text: &[u8]) {
        self.own().add(Total::Errors, 1);
        let end = text
            .iter()
            .take(LONGEST_ERROR_CODE + 1)
            .position(|&byte| byte == b' ');
        let mut code = ErrorCode::new();
        for &byte in end.map_or(&b"ERR"[..], |end| &text[..end]) {
            let is_plain = byte.is_ascii_graphic() && !matches!(byte, b'#' | b':' | b',' | b'=');
            code.push(if is_plain { byte.into() } else { '_' });
        }
        let mut errors = self.errors.lock();
        if errors.len() < MAX_ERROR_CODES || errors.contains_key(&code) {
            *errors.entry(code).or_default() += 1;
        }
    }

    pub fn errors(&self) -> BTreeMap<ErrorCode, u64> {
        self.errors.lock().clone()
    }

    /// Counts a call of a command that Redis has and Tallybit leaves out. Some client libraries
    /// hide the error, so the first call is logged.
    pub fn note_unsupported(&self, name: &str) {
        let first_call = || {
            tracing::warn!(
                "A client sent {}, which Tallybit does not support",
                name.to_uppercase().replace('|', " ")
            );
            0
        };
        *self
            .unsupported
            .lock()
            .entry(name.into())
            .or_insert_with(first_call) += 1;
    }

    pub fn unsupported(&self) -> BTreeMap<String, u64> {
        self.unsupported.lock().clone()
    }

    /// The highest use of memory that anyone has asked about, now included.
    pub fn peak_memory(&self) -> usize {
        let used = crate::memory::used() as u64;
        let before = self.peak_memory.fetch_max(used, Relaxed);
        if used > before {
            self.peak_memory_time
                .store(crate::system::unix_time().as_secs(), Relaxed);
        }
        before.max(used) as usize
    }

    pub fn peak_memory_time(&self) -> u64 {
        self.peak_memory_time.load(Relaxed)
    }

    pub fn sample(&self) {
        let mut samples = self.samples.lock();
        if samples.len() == RATE_SAMPLES {
            samples.pop_front();
        }
        let total = self.totals();
        samples.push_back((
            Instant::now(),
            [
                self.commands_processed(),
                total(Total::BytesIn),
                total(Total::BytesOut),
            ],
        ));
        self.peak_memory();
    }

    /// Commands, bytes in and bytes out for each second, over the latest samples.
    pub fn rates(&self) -> [f64; 3] {
        let samples = self.samples.lock();
        if samples.len() < 2 {
            return [0.0; 3];
        }
        let first = samples[0];
        let last = samples[samples.len() - 1];
        std::array::from_fn(|at| {
            last.1[at].saturating_sub(first.1[at]) as f64 / (last.0 - first.0).as_secs_f64()
        })
    }

    pub fn reset(&self) {
        for thread in &self.threads {
            thread
                .commands
                .iter()
                .flatten()
                .chain(&thread.totals)
                .chain(
                    thread
                        .durations
                        .iter()
                        .filter_map(OnceLock::get)
                        .flat_map(|ranges| ranges.iter()),
                )
                .for_each(Counter::reset);
        }
        self.errors.lock().clear();
        self.unsupported
            .lock()
            .values_mut()
            .for_each(|calls| *calls = 0);
        self.samples.lock().clear();
        self.peak_memory.store(0, Relaxed);
    }
}
