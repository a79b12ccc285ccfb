//! The best few of many entries, without sorting or keeping the rest.

use std::cmp::Ordering;

use super::entry::Entry;
use super::range::End;

pub struct Top<'a> {
    wanted: usize,
    from: End,
    /// Up to about twice as many as are wanted.
    candidates: Vec<Entry<'a>>,
    /// No entry that is worse than this score can be among the best.
    cutoff: f64,
    total: usize,
}

impl<'a> Top<'a> {
    pub fn new(wanted: usize, from: End) -> Self {
        let cutoff = match from {
            End::Min => f64::INFINITY,
            End::Max => f64::NEG_INFINITY,
        };
        Self {
            wanted,
            from,
            candidates: Vec::new(),
            cutoff,
            total: 0,
        }
    }

    fn best_first(&self) -> impl Fn(&Entry, &Entry) -> Ordering + use<> {
        let from = self.from;
        move |a, b| match from {
            End::Min => a.order(b),
            End::Max => b.order(a),
        }
    }

    #[inline]
    pub(super) fn offer(&mut self, entry: Entry<'a>) {
        const LEAST_SURPLUS: usize = 256;
        self.total += 1;
        let may_win = match self.from {
            End::Min => entry.score <= self.cutoff,
            End::Max => entry.score >= self.cutoff,
        };
        if may_win {
            self.candidates.push(entry);
            if self.candidates.len() / 2 > self.wanted.max(LEAST_SURPLUS) {
                let order = self.best_first();
                self.cutoff = self
                    .candidates
                    .select_nth_unstable_by(self.wanted, order)
                    .1
                    .score;
                self.candidates.truncate(self.wanted);
            }
        }
    }

    /// How many entries it has seen.
    pub fn total(&self) -> usize {
        self.total
    }

    /// In bytes, among those that it still has, which are all while there are only a few hundred.
    pub fn longest_member(&self) -> usize {
        self.candidates
            .iter()
            .map(|entry| entry.member.text_len())
            .max()
            .unwrap_or(0)
    }

    /// The best first.
    pub fn into_entries(mut self) -> Vec<Entry<'a>> {
        let order = self.best_first();
        self.candidates.sort_unstable_by(order);
        self.candidates.truncate(self.wanted);
        self.candidates
    }
}
