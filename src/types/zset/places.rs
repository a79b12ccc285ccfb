//! Where each member of one set lies, for a join. It copies no entries, since fresh memory costs about
//! as much to get from the system as to use.

use std::hint::cold_path;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::block::Block;
use super::entry::Member;
use super::gathered::{Kept, Scored};
use super::set::SortedSetRef;
use crate::memory::prefetch;
use crate::table::{BATCH, ScratchBuilder, ScratchIndex};

/// An entry's number is that of its batch times this, plus its place there.
const STRIDE: usize = BATCH.next_power_of_two();

pub struct Places<'a> {
    batches: Vec<(Block<'a>, Range<usize>)>,
    index: ScratchIndex,
}

impl<'a> Places<'a> {
    /// The numbers of so many entries fit the index, even if each is a batch.
    pub const MOST_MEMBERS: usize = ScratchIndex::MOST_NUMBERS / STRIDE;

    pub fn of_set<K: Kept<'a>>(set: SortedSetRef<'a>) -> Self {
        let mut batches = Vec::new();
        set.iter().for_each_block(|&block, range| {
            let starts = range.clone().step_by(BATCH);
            batches.extend(starts.map(|start| (block, start..range.end.min(start + BATCH))));
        });
        let index = ScratchIndex::with_numbers(set.len(), batches.len() * STRIDE);
        let mut builder = ScratchBuilder::new(index);
        let mut members = Vec::<K>::new();
        for (number, (block, range)) in batches.iter().enumerate() {
            members.clear();
            block.append_to(&mut members, range.clone(), |entry| K::new(entry.member));
            builder.add(
                number * STRIDE,
                members.iter().map(|kept| kept.member().hash()),
            );
        }
        Self {
            batches,
            index: builder.finish(),
        }
    }

    /// Shows `visit` those of a batch that the set has, each after its score there.
    #[inline(never)]
    pub fn find_all<K: Kept<'a>>(
        &self,
        batch: &[Scored<K>],
        mut visit: impl FnMut(f64, Scored<K>),
    ) {
        let hashes = self.index.fetch(batch.iter().map(Scored::hash));
        // With the guesses about who is missing out of the way, the reads of the blocks overlap.
        let mut likely = ArrayVec::<_, BATCH>::new();
        for (&hash, scored) in hashes.iter().zip(batch) {
            if let Ok(number) = self.index.search(hash, Some) {
                prefetch(self.batches.as_ptr().wrapping_add(number / STRIDE));
                likely.push((number, scored));
            }
        }
        for &(number, &scored) in &likely {
            let score_at = |number| self.score_at(number, scored.kept.member());
            let score = score_at(number).or_else(|| {
                cold_path();
                self.index.search(scored.hash(), score_at).ok()
            });
            if let Some(score) = score {
                visit(score, scored);
            }
        }
    }

    /// The score of the entry with this number, if it is the member's.
    #[inline(always)]
    fn score_at(&self, number: usize, member: Member) -> Option<f64> {
        let (block, range) = &self.batches[number / STRIDE];
        block.score_if_at(range.start + number % STRIDE, member)
    }
}
