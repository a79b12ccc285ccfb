//! Members with a score each, in the order in which they came, and a table that finds them.

use super::gathered::{Kept, Scored};
use super::source::Source;
use crate::table::{BATCH, Hash, ScratchBuilder, ScratchIndex, Vacancy};

pub struct Totals<K> {
    pub entries: Vec<Scored<K>>,
    index: ScratchIndex,
}

impl<'a, K: Kept<'a>> Totals<K> {
    pub fn with_capacity(len: usize) -> Self {
        Self {
            entries: Vec::with_capacity(len),
            index: ScratchIndex::with_capacity(len),
        }
    }

    /// A table for `capacity` members that has those of one set, each with the `term` of its score.
    pub fn of_set(set: &'a Source, capacity: usize, term: impl Fn(f64) -> f64) -> Self {
        let Self { mut entries, index } = Self::with_capacity(capacity.max(set.len()));
        let mut builder = ScratchBuilder::new(index);
        set.in_batches(|batch: &[Scored<K>]| {
            builder.add(entries.len(), batch.iter().map(Scored::hash));
            entries.extend(batch.iter().map(|scored| Scored {
                score: term(scored.score),
                kept: scored.kept,
            }));
        });
        Self {
            entries,
            index: builder.finish(),
        }
    }

    /// The member's place among the entries.
    #[inline(always)]
    fn search(&self, hash: Hash, kept: K) -> Result<usize, Vacancy> {
        self.index
            .search(hash, |at| (self.entries[at].kept == kept).then_some(at))
    }

    /// A new member starts with the `term` of its score, and `add` combines a known one's total with that.
    #[inline(never)]
    pub fn add_all(
        &mut self,
        batch: &[Scored<K>],
        term: impl Fn(f64) -> f64,
        add: impl Fn(f64, f64) -> f64,
    ) {
        if self.entries.len() + BATCH > self.index.capacity() {
            self.grow();
        }
        let hashes = self.index.fetch(batch.iter().map(Scored::hash));
        for (&hash, &Scored { score, kept }) in hashes.iter().zip(batch) {
            match self.search(hash, kept) {
                Ok(at) => self.entries[at].score = add(self.entries[at].score, term(score)),
                Err(vacancy) => {
                    self.index.fill(vacancy, hash, self.entries.len());
                    self.entries.push(Scored {
                        score: term(score),
                        kept,
                    });
                }
            }
        }
    }

    /// Keeps those of the entries that it lacks.
    pub fn drop_known(&self, entries: &mut Vec<Scored<K>>) {
        let mut kept = 0;
        for start in (0..entries.len()).step_by(BATCH) {
            let batch = entries[start..].iter().take(BATCH);
            let hashes = self.index.fetch(batch.map(Scored::hash));
            for (at, &hash) in (start..entries.len()).zip(&hashes) {
                if self.search(hash, entries[at].kept).is_err() {
                    entries[kept] = entries[at];
                    kept += 1;
                }
            }
        }
        entries.truncate(kept);
    }

    #[cold]
    fn grow(&mut self) {
        let mut builder = ScratchBuilder::new(ScratchIndex::with_capacity(2 * self.entries.len()));
        for (number, batch) in self.entries.chunks(BATCH).enumerate() {
            builder.add(number * BATCH, batch.iter().map(Scored::hash));
        }
        self.index = builder.finish();
    }
}
