//! The recent part of the replication stream, which all replicas share as their output buffer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const CHUNK: usize = 64 * 1024;

pub struct Backlog {
    /// All but the last are full.
    chunks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    readers: Vec<Arc<AtomicU64>>,
    size: u64,
    reader_limit: u64,
}

impl Backlog {
    /// It keeps everything until it is given its limits.
    pub fn new(offset: u64) -> Self {
        Self {
            chunks: VecDeque::new(),
            start: offset,
            end: offset,
            readers: Vec::new(),
            size: u64::MAX,
            reader_limit: u64::MAX,
        }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn memory(&self) -> usize {
        self.chunks.len() * CHUNK
    }

    pub fn limit(&mut self, size: usize, reader_limit: usize) {
        self.size = size as u64;
        self.reader_limit = if reader_limit == 0 {
            u64::MAX
        } else {
            reader_limit as u64
        };
        self.trim();
    }

    pub fn add_reader(&mut self, offset: u64) -> Arc<AtomicU64> {
        self.readers
            .push_mut(Arc::new(AtomicU64::new(offset)))
            .clone()
    }

    #[inline]
    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.chunks.back_mut().filter(|chunk| chunk.len() < CHUNK) {
                Some(chunk) => {
                    let (part, rest) = bytes.split_at(bytes.len().min(CHUNK - chunk.len()));
                    chunk.extend_from_slice(part);
                    self.end += part.len() as u64;
                    bytes = rest;
                }
                None => {
                    self.trim();
                    self.chunks.push_back(Vec::with_capacity(CHUNK));
                }
            }
        }
    }

    fn trim(&mut self) {
        self.readers.retain(|reader| Arc::strong_count(reader) > 1);
        let lags = self
            .readers
            .iter()
            .map(|reader| self.end - reader.load(Relaxed));
        let keep = lags
            .filter(|&lag| lag <= self.reader_limit)
            .fold(self.size, u64::max);
        while self.chunks.len() > 1 && self.end - self.start - CHUNK as u64 >= keep {
            self.chunks.pop_front();
            self.start += CHUNK as u64;
        }
    }

    /// The next bytes for a reader, or `None` if they are gone or it reads another backlog.
    pub fn read(&self, reader: &Arc<AtomicU64>) -> Option<&[u8]> {
        self.readers
            .iter()
            .find(|known| Arc::ptr_eq(known, reader))?;
        let at = reader.load(Relaxed).checked_sub(self.start)? as usize;
        Some(
            self.chunks
                .get(at / CHUNK)
                .map_or(&[], |chunk| &chunk[at % CHUNK..]),
        )
    }
}
