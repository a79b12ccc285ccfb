//! `BITOP` and its kin over whole bitmaps, one group of pages at a time.

use std::ops::Range;

use triomphe::Arc;

use super::Str;
use super::combine::{Combiner, WORTH_FETCHING};
use super::kernels::Quorum;
use super::page::{PAGE_BYTES, Page, PageView};
use super::paged::{GROUP_PAGES, Group, Paged};
use super::votes::{self, Votes};
use crate::memory::SharedBytes;

/// A second thread pays for its start once it has about this many bytes to read.
const BYTES_PER_THREAD: usize = 8 << 20;
/// Far enough ahead for memory to answer in time.
const PAGES_AHEAD: usize = 2;

/// Paging a flat source can take 8 KiB however short it is, so any more than this stay flat.
const MOST_PAGED_HERE: usize = 256;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum BitOp {
    And,
    Or,
    Xor,
    Not,
    /// In the first source and no other.
    Diff,
    /// In some other source but not the first.
    Diff1,
    /// In the first source and some other.
    AndOr,
    /// In exactly one source.
    One,
    AtLeast(usize),
}

/// The operands of one operation, at least one, as they were when it began.
pub struct Sources {
    /// One for each operand. It is empty for an operand that stays flat.
    paged: Vec<Arc<Paged>>,
    /// Never the first operand.
    flat: Vec<SharedBytes>,
    longest_flat: usize,
}

impl Sources {
    pub fn new(sources: &[Str]) -> Self {
        let empty = Arc::new(Paged::default());
        let mut flat = Vec::new();
        let mut paged_here = 0;
        let paged = sources.iter().map(|source| match source {
            Str::Large(paged) => paged.clone(),
            Str::Packed(bytes) if bytes.is_empty() => empty.clone(),
            Str::Packed(bytes) if paged_here < MOST_PAGED_HERE => {
                paged_here += 1;
                Arc::new(Paged::from_bytes(bytes))
            }
            Str::Packed(bytes) => {
                flat.push(bytes.clone());
                empty.clone()
            }
        });
        Self {
            paged: paged.collect(),
            longest_flat: flat.iter().map(|bytes| bytes.len()).max().unwrap_or(0),
            flat,
        }
    }

    /// The length of any result.
    fn len(&self) -> usize {
        self.paged
            .iter()
            .map(|source| source.len())
            .fold(self.longest_flat, usize::max)
    }

    pub fn combine(&self, operator: BitOp, threads: usize) -> Str {
        let groups = self.map_groups(operator, threads, |pages| Group::new(pages.collect()));
        Paged::from_groups(self.len(), groups).into()
    }

    /// The set bits of the result, which is never stored.
    pub fn count(&self, operator: BitOp, threads: usize) -> u64 {
        let count = |pages: &mut dyn Iterator<Item = Page>| {
            pages.map(|page| page.ones() as u64).sum::<u64>()
        };
        self.map_groups(operator, threads, count).into_iter().sum()
    }

    /// Gives `finish` the result's pages for each group, on up to `threads` threads.
    fn map_groups<T: Send>(
        &self,
        operator: BitOp,
        threads: usize,
        finish: impl Fn(&mut dyn Iterator<Item = Page>) -> T + Sync,
    ) -> Vec<T> {
        let groups = self.len().div_ceil(GROUP_PAGES * PAGE_BYTES);
        let bytes: usize = self.paged.iter().map(|source| source.heap_bytes()).sum();
        let threads = threads.min(bytes / BYTES_PER_THREAD).min(groups).max(1);
        let run = |part: usize| {
            self.map_range(
                operator,
                groups * part / threads..groups * (part + 1) / threads,
                &finish,
            )
        };
        std::thread::scope(|scope| {
            let spawn = |part| {
                (
                    part,
                    std::thread::Builder::new().spawn_scoped(scope, move || run(part)),
                )
            };
            let helpers: Vec<_> = (1..threads).map(spawn).collect();
            let mut results = run(0);
            for (part, helper) in helpers {
                results.extend(helper.map_or_else(
                    |_| run(part),
                    |helper| helper.join().expect("a panic aborts"),
                ));
            }
            results
        })
    }

    /// A sparse page of the leader will look its offsets up in the other sources. Fetches the first
    /// of those lookups.
    fn prefetch_probes(&self, leader: usize, index: usize) {
        if let PageView::Sparse(offsets @ [_, ..]) = self.paged[leader].page(index).view() {
            let others = (0..self.paged.len()).filter(|&source| source != leader);
            for source in others.take(WORTH_FETCHING / offsets.len()) {
                self.paged[source].page(index).prefetch_all(offsets);
            }
        }
    }

    /// One page of the result, where some flat sources reach.
    fn apply_by_votes(&self, operator: BitOp, index: usize) -> Page {
        let mut votes = Votes::default();
        for source in &self.paged {
            votes.add_page(source.page(index));
        }
        for bytes in &self.flat {
            votes.add_bytes(bytes.chunks(PAGE_BYTES).nth(index).unwrap_or_default());
        }
        let meeting = |quorum| votes::to_page(votes.meeting(quorum));
        let first = self.paged[0].page(index);
        match operator {
            BitOp::And => meeting(Quorum::Exactly(self.paged.len())),
            BitOp::Or => meeting(Quorum::AtLeast(1)),
            BitOp::Xor => votes::to_page(votes.odd()),
            BitOp::Not => unreachable!("a lone source is paged"),
            BitOp::Diff => Combiner::default().and(&[first, &meeting(Quorum::Exactly(1))]),
            BitOp::Diff1 => Combiner::default().and_not(&meeting(Quorum::AtLeast(1)), first),
            BitOp::AndOr => Combiner::default().and(&[first, &meeting(Quorum::AtLeast(2))]),
            BitOp::One => meeting(Quorum::Exactly(1)),
            BitOp::AtLeast(wanted) => meeting(Quorum::AtLeast(wanted)),
        }
    }

    fn map_range<T>(
        &self,
        operator: BitOp,
        range: Range<usize>,
        finish: impl Fn(&mut dyn Iterator<Item = Page>) -> T,
    ) -> Vec<T> {
        let len = self.len();
        let (mut combiner, mut pages) = (Combiner::default(), Vec::with_capacity(self.paged.len()));
        let leader = match operator {
            BitOp::And => {
                (0..self.paged.len()).min_by_key(|&source| self.paged[source].heap_bytes())
            }
            BitOp::Diff | BitOp::AndOr => Some(0),
            _ => None,
        };
        let map_group = |group: usize| {
            let stored = self
                .paged
                .iter()
                .filter_map(|source| source.group(group))
                .map(|group| group.pages().len());
            let extent =
                if operator == BitOp::Not || group * GROUP_PAGES * PAGE_BYTES < self.longest_flat {
                    GROUP_PAGES
                } else {
                    stored.max().unwrap_or(0)
                };
            let first = group * GROUP_PAGES;
            finish(
                &mut (first..len.div_ceil(PAGE_BYTES).min(first + extent)).map(|index| {
                    if index * PAGE_BYTES < self.longest_flat {
                        return self.apply_by_votes(operator, index);
                    }
                    if let Some(leader) = leader {
                        self.prefetch_probes(leader, index + PAGES_AHEAD);
                    }
                    pages.clear();
                    pages.extend(self.paged.iter().map(|source| source.page(index)));
                    apply(operator, &mut combiner, &pages, len - index * PAGE_BYTES)
                }),
            )
        };
        range.map(map_group).collect()
    }
}

/// One page of the result, of which `bytes_left` remain from this page on.
fn apply<'a>(
    operator: BitOp,
    combiner: &mut Combiner<'a>,
    pages: &[&'a Page],
    bytes_left: usize,
) -> Page {
    let (first, others) = (pages[0], &pages[1..]);
    match operator {
        BitOp::And => combiner.and(pages),
        BitOp::Or => combiner.or(pages),
        BitOp::Xor => combiner.xor(pages),
        BitOp::Not if bytes_left >= PAGE_BYTES => combiner.and_not(&Page::FULL, first),
        BitOp::Not => combiner.and_not(&Page::from_bytes(&vec![0xff; bytes_left]), first),
        BitOp::Diff => combiner.subtract(first, others),
        BitOp::Diff1 => {
            let union = combiner.or(others);
            combiner.and_not(&union, first)
        }
        BitOp::AndOr => combiner.and_or(first, others),
        BitOp::One => combiner.exactly_one(pages),
        BitOp::AtLeast(wanted) => combiner.at_least(wanted, pages),
    }
}
