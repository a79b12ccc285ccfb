//! Going through several bitmaps together, page by page, on one thread or more.

use smallvec::SmallVec;

use super::combine::{Combiner, Operands};
use super::compact::{MOST_EDGES, count_edges, edges_of};
use super::folding::Fate;
use super::group::{GROUP_PAGES, pages_within};
use super::page::{PAGE_BITS, PAGE_BYTES, PageRef, Shape};
use super::paged::{PagedBuilder, pages_of};
use super::sieve::Sieve;
use super::{Str, StrRef};

/// A second thread pays for its start once it has about this many bytes to read.
const BYTES_PER_THREAD: usize = 8 << 20;
/// Reading this much pushes a result out of the cache.
const BEYOND_CACHE: usize = 16 << 20;

/// The operands of one command, as they were when it began.
pub struct Sources<'a> {
    pub(super) strings: Vec<StrRef<'a>>,
    /// That of the longest, and so of any result.
    len: usize,
    threads: usize,
}

impl<'a> Sources<'a> {
    /// Work on them may use up to `threads`.
    pub fn new(strings: &'a [Str], threads: usize) -> Self {
        let strings: Vec<_> = strings.iter().map(Str::view).collect();
        Self {
            len: strings.iter().map(|string| string.len()).max().unwrap_or(0),
            strings,
            threads,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The numbers of a group's pages where some source has a set bit, or of all if `every_page`.
    pub(super) fn pages_in(&self, group: usize, every_page: bool) -> impl Iterator<Item = usize> {
        let present = if every_page {
            pages_within(self.len, group)
        } else {
            self.strings
                .iter()
                .fold(0, |present, string| present | string.present(group))
        };
        pages_of(group, present)
    }

    pub(super) fn groups(&self) -> usize {
        self.len.div_ceil(GROUP_PAGES * PAGE_BYTES)
    }

    fn stored_bytes(&self) -> usize {
        self.strings
            .iter()
            .map(|string| string.stored_bytes())
            .sum()
    }

    /// Shows `visit` the number of each group. Each thread has a state from `start` and a stretch of
    /// groups, and the states come back in order. `other_bytes` is what `visit` reads besides.
    fn visit_groups<S: Send>(
        &self,
        other_bytes: usize,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, usize) + Sync,
    ) -> Vec<S> {
        let groups = self.groups();
        let threads = self
            .threads
            .min((self.stored_bytes() + other_bytes) / BYTES_PER_THREAD)
            .min(groups)
            .max(1);
        let run = |part: usize| {
            let mut state = start();
            for group in groups * part / threads..groups * (part + 1) / threads {
                for string in &self.strings {
                    string.prefetch_group(group + 1);
                }
                visit(&mut state, group);
            }
            state
        };
        if threads == 1 {
            return vec![run(0)];
        }
        std::thread::scope(|scope| {
            let spawn = |part| std::thread::Builder::new().spawn_scoped(scope, move || run(part));
            let helpers: Vec<_> = (1..threads).map(spawn).collect();
            let mut states = vec![run(0)];
            for (part, helper) in (1..).zip(helpers) {
                states.push(match helper {
                    Ok(helper) => helper.join().expect("a panic aborts"),
                    Err(_) => run(part),
                });
            }
            states
        })
    }

    /// Shows `visit` the sources' pages at each position in a group.
    #[inline]
    fn visit_pages(
        &self,
        group: usize,
        every_page: bool,
        mut visit: impl FnMut(usize, &mut Operands<'a>),
    ) {
        let mut readers = SmallVec::<[_; 8]>::new();
        readers.extend(self.strings.iter().map(|string| string.reader(group)));
        let mut pages = Operands::new();
        for index in self.pages_in(group, every_page) {
            pages.resize(readers.len(), PageRef::EMPTY);
            for (page, reader) in pages.iter_mut().zip(&mut readers) {
                *page = reader.read(index % GROUP_PAGES);
            }
            visit(index, &mut pages);
        }
    }

    /// The same at each position where any has a set bit, with the threads' states.
    pub(super) fn visit<S: Send>(
        &self,
        start: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &mut Operands<'a>) + Sync,
    ) -> Vec<S> {
        self.visit_groups(0, start, |state, group| {
            self.visit_pages(group, false, |_, pages| visit(state, pages));
        })
    }

    /// Shows `take` the pages of a formula's result with their numbers. Empty ones may be left out.
    fn visit_result<S: Send>(
        &self,
        formula: &impl Formula,
        fate: Fate,
        other_bytes: usize,
        start: impl Fn() -> S + Sync,
        take: impl Fn(&mut S, usize, PageRef) + Sync,
    ) -> impl Iterator<Item = S> {
        let start = || {
            let mut combiner = Combiner::default();
            combiner.set_fate(fate);
            (combiner, Sieve::default(), start())
        };
        let parts = self.visit_groups(other_bytes, start, |(combiner, sieve, state), group| {
            if formula.sift(&self.strings, group, sieve) {
                for (index, page) in sieve.pages() {
                    take(state, index, page);
                }
                return;
            }
            self.visit_pages(group, formula.holds_for_zeros(), |index, pages| {
                self.evaluate(formula, combiner, index, pages, |page| {
                    take(state, index, page)
                });
            });
        });
        parts.into_iter().map(|(_, _, state)| state)
    }

    /// Shows `take` one page of a formula's result, without any bits past the end.
    #[inline]
    pub(super) fn evaluate<F: Formula, R>(
        &self,
        formula: &F,
        combiner: &mut Combiner,
        index: usize,
        pages: &mut Operands<'a>,
        take: impl FnOnce(PageRef) -> R,
    ) -> R {
        let bytes_left = self.len - index * PAGE_BYTES;
        formula.evaluate(combiner, pages, |page| {
            if bytes_left >= PAGE_BYTES || !formula.holds_for_zeros() {
                return take(page);
            }
            if count_edges(page.shape, MOST_EDGES) <= MOST_EDGES {
                // Every bit from the end on is set, so one edge more or less there clears them all.
                let end = bytes_left as u16 * 8;
                let mut edges = edges_of(page.shape, &mut Default::default()).to_vec();
                if edges.pop_if(|last| *last == end).is_none() {
                    edges.push(end);
                }
                return take(PageRef::from(Shape::Edges(&edges)).inverted_if(page.inverted));
            }
            let mut bytes = vec![0; PAGE_BYTES];
            page.read(0, &mut bytes[..bytes_left]);
            take(Shape::Bytes(&bytes).into())
        })
    }

    pub fn combine(&self, formula: &impl Formula) -> Str {
        let fate = match self.stored_bytes() {
            _ if !formula.is_one_step() => Fate::Read,
            ..BEYOND_CACHE => Fate::Stored,
            _ => Fate::StoredPastCache,
        };
        let start = || PagedBuilder::for_results(self.len);
        let builder = self
            .visit_result(formula, fate, 0, start, PagedBuilder::push)
            .reduce(PagedBuilder::followed_by)
            .expect("there is at least one thread");
        builder.finish(self.len).into()
    }

    /// The set bits of the result, which is never stored.
    pub fn count(&self, formula: &impl Formula) -> u64 {
        let add = |ones: &mut u64, _, page: PageRef| *ones += page.ones() as u64;
        self.visit_result(formula, Fate::Read, 0, || 0, add).sum()
    }

    /// For each of `others`, how many of the result's set bits it has.
    pub fn count_by(&self, formula: &impl Formula, others: &[Str]) -> Vec<u64> {
        let other_bytes = others.iter().map(|other| other.view().stored_bytes()).sum();
        let parts = self.visit_result(
            formula,
            Fate::Read,
            other_bytes,
            || (Combiner::default(), vec![0; others.len()]),
            |(counter, counts), index, page| {
                if !page.is_empty() {
                    let pages = others.iter().map(|other| other.view().page(index));
                    counter.count_common(page, pages, counts);
                }
            },
        );
        add_up(others.len(), parts.map(|(_, counts)| counts))
    }

    /// The offsets of the result's first `limit` set bits from `from` on.
    pub fn scan(&self, formula: &impl Formula, from: u64, limit: usize) -> Vec<u64> {
        let first = usize::try_from(from / PAGE_BITS as u64).unwrap_or(usize::MAX);
        let indices = (first / GROUP_PAGES..self.groups())
            .flat_map(|group| self.pages_in(group, formula.holds_for_zeros()));
        let mut combiner = Combiner::default();
        let mut pages = Operands::new();
        let mut found = Vec::new();
        for index in indices.filter(|&index| index >= first) {
            let base = (index * PAGE_BITS) as u64;
            pages.clear();
            pages.extend(self.strings.iter().map(|string| string.page(index)));
            self.evaluate(formula, &mut combiner, index, &mut pages, |page| {
                let offsets = page.offsets(from.saturating_sub(base) as usize);
                found.extend(
                    offsets
                        .map(|offset| base + offset as u64)
                        .take(limit - found.len()),
                );
            });
            if found.len() == limit {
                break;
            }
        }
        found
    }
}

/// A function from the bits that the sources have at one offset to one bit.
pub trait Formula: Sync {
    /// Whether it holds where no source has the bit.
    fn holds_for_zeros(&self) -> bool;

    /// Whether it never reads a page that it has made.
    fn is_one_step(&self) -> bool {
        false
    }

    /// Shows `take` the result for these pages, one from each source.
    fn evaluate<R>(
        &self,
        combiner: &mut Combiner,
        pages: &mut Operands,
        take: impl FnOnce(PageRef) -> R,
    ) -> R;

    /// Leaves the result for a whole group in a sieve, if that is the quicker way.
    fn sift(&self, _: &[StrRef], _group: usize, _: &mut Sieve) -> bool {
        false
    }
}

/// The sums of the threads' counts.
pub(super) fn add_up(len: usize, parts: impl Iterator<Item = Vec<u64>>) -> Vec<u64> {
    let mut sums = vec![0; len];
    for part in parts {
        sums.iter_mut()
            .zip(part)
            .for_each(|(sum, count)| *sum += count);
    }
    sums
}
