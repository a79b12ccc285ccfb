//! Finding the records that are due, without a second copy of their deadlines.
//!
//! Each bucket, each page of buckets and the whole table have a time before which nothing in them is due.
//! Writes only lower those times. A search that finds one too low makes it exact again.

use arrayvec::ArrayVec;

use super::bucket::Bucket;
use super::dict::Dict;
use super::directory::PAGE;
use super::record::{Outside, Stored};

/// The cache misses of so many buckets overlap.
const FETCHED_BUCKETS: usize = 8;

impl<T: Outside> Dict<T> {
    pub(super) fn lower_soonest(&mut self, bucket: usize, time: i64) {
        if time == i64::MAX {
            return;
        }
        if time < self.buckets[bucket].soonest {
            self.buckets[bucket].soonest = time;
        }
        let page = bucket / PAGE;
        if page >= self.soonest.len() {
            self.soonest.resize(page + 1, i64::MAX);
        }
        if time < self.soonest[page] {
            self.soonest.make_mut()[page] = time;
            self.soonest_of_all = self.soonest_of_all.min(time);
        }
    }

    /// Nothing is due before this.
    #[inline]
    pub fn soonest(&self) -> Option<i64> {
        Some(self.soonest_of_all).filter(|&time| time < i64::MAX)
    }

    fn page_range(&self, page: usize) -> std::ops::Range<usize> {
        page * PAGE..self.buckets.len().min((page + 1) * PAGE)
    }

    /// The keys of about `limit` records whose `due_at` is before `now`. The caller has to remove
    /// them or [`Self::schedule`] them again. Looking at a bucket in vain counts as one record, so
    /// fewer may come back although [`Self::soonest`] says that more are due.
    pub fn take_due(
        &mut self,
        now: i64,
        limit: usize,
        due_at: impl Fn(Stored<T>) -> Option<i64>,
    ) -> Vec<Vec<u8>> {
        let mut due = Vec::new();
        let mut visited = 0;
        for page in 0..self.soonest.len() {
            if self.soonest[page] >= now {
                continue;
            }
            let is_due = |&index: &usize| self.buckets[index].soonest < now;
            let indices: ArrayVec<_, PAGE> = self.page_range(page).filter(is_due).collect();
            for indices in indices.chunks(FETCHED_BUCKETS) {
                let buckets = indices.iter().map(|&index| &self.buckets[index]);
                buckets.clone().for_each(Bucket::prefetch);
                buckets.for_each(Bucket::prefetch_records);
                for &index in indices {
                    if due.len().max(visited) >= limit {
                        return due;
                    }
                    visited += 1;
                    let mut soonest = i64::MAX;
                    for stored in self.buckets[index].records() {
                        match due_at(stored) {
                            Some(time) if time < now => due.push(stored.key().to_vec()),
                            Some(time) => soonest = soonest.min(time),
                            None => {}
                        }
                    }
                    self.buckets[index].soonest = soonest;
                }
            }
            let times = self
                .page_range(page)
                .map(|index| self.buckets[index].soonest);
            self.soonest.make_mut()[page] = times.min().unwrap_or(i64::MAX);
        }
        self.soonest_of_all = self.soonest.iter().copied().min().unwrap_or(i64::MAX);
        due
    }

    /// The records with a deadline in some bucket that has such. One with few others near it is likelier.
    pub fn sample_with_deadlines(&self) -> impl Iterator<Item = Stored<'_, T>> + Clone {
        let has_deadline = |stored: &Stored<T>| stored.deadline().is_some();
        let bucket = self.buckets_with_deadlines().find(|bucket| {
            bucket.prefetch_records();
            bucket.records().any(|stored| has_deadline(&stored))
        });
        bucket
            .into_iter()
            .flat_map(Bucket::records)
            .filter(has_deadline)
    }

    /// Those that may have one, from a random one on.
    fn buckets_with_deadlines(&self) -> impl Iterator<Item = &Bucket<T>> {
        let first = self.random_bucket().filter(|_| self.deadlines() > 0);
        let pages = self.buckets.len().div_ceil(PAGE);
        // The first page comes twice: from the chosen bucket on, and at last as a whole.
        let steps = first
            .into_iter()
            .flat_map(move |first| (0..=pages).map(move |step| (first, step)));
        let indices = steps.flat_map(move |(first, step)| {
            let page = (first / PAGE + step) % pages;
            let range = self.page_range(page);
            match self.soonest.get(page) {
                None | Some(&i64::MAX) => 0..0,
                Some(_) if step == 0 => first..range.end,
                Some(_) => range,
            }
        });
        indices
            .map(|index| &self.buckets[index])
            .filter(|bucket| bucket.soonest < i64::MAX)
    }
}
