//! Several upserts of one set, whose cache misses overlap. One search for a new place waits for each link, then
//! for the node and then for its block, and guesses wrong at every level.

use arrayvec::ArrayVec;
use triomphe::Arc;

use super::entry::{Entry, Sought};
use super::indexed::{Indexed, LONG_LIST};
use super::probe::MemberProbe;
use super::set::SortedSet;
use super::skiplist::{HEAD, Route};
use crate::config::Packing;
use crate::memory::WORTH_OVERLAPPING;

/// The links of a list with fewer entries stay in the cache, and one search after another is quicker.
pub(super) const WORTH_ROUTES: usize = 1 << 16;
/// In upserts: how far ahead of its turn a block is fetched, to find a member in it or to put one there.
const FINDING_LEAD: usize = 6;
const PLACING_LEAD: usize = 2;
/// If so many of the first upserts need no search, as with likes in order of time, nor do most others.
const SAMPLE: usize = 2;

struct Upsert<'m> {
    sought: Sought<'m>,
    /// What the member's new score is made from.
    given: f64,
    /// The node that it is likely to go to, or the head.
    destination: u32,
}

#[derive(Default)]
pub struct Upserts<'m> {
    list: ArrayVec<Upsert<'m>, { Upserts::MOST }>,
    has_destinations: bool,
}

impl<'m> Upserts<'m> {
    pub const MOST: usize = 32;

    #[inline(always)]
    pub fn push(&mut self, Entry { score, member }: Entry<'m>, hint: u64) {
        self.list.push(Upsert {
            sought: member.with_hint(hint),
            given: score,
            destination: HEAD,
        });
    }

    /// Finds their new places together, if that pays. From an upsert's number, its member's score and its own,
    /// `decide` says what the member's will be. All that it finds is only a hint.
    #[inline(always)]
    pub fn plan(
        &mut self,
        set: &SortedSet,
        decide: impl Fn(usize, Option<f64>, f64) -> Option<f64>,
    ) {
        if let SortedSet::Large(set) = set
            && self.list.len() >= WORTH_OVERLAPPING
            && set.list().len() >= WORTH_ROUTES
            && !set.list().is_among_ties()
        {
            self.find_destinations(set, decide);
        }
    }

    /// Prepares the set for the upsert with this number, and returns its member and its score.
    #[inline(always)]
    pub fn turn_to(&self, turn: usize, set: &mut SortedSet) -> Option<(Sought<'m>, f64)> {
        let upsert = self.list.get(turn)?;
        if self.has_destinations
            && let SortedSet::Large(set) = set
        {
            if let Some(later) = self.list.get(turn + PLACING_LEAD) {
                set.list().prefetch_destination(later.destination);
            }
            Arc::make_mut(set).point_at(upsert.destination);
        }
        Some((upsert.sought, upsert.given))
    }

    /// Gives the members their hints, and fetches their blocks.
    #[inline(never)]
    fn find_nodes(&mut self, set: &SortedSet) {
        let probe = |upsert: &Upsert| MemberProbe::new(upsert.sought.member);
        let mut probes: ArrayVec<_, { Upserts::MOST }> = self.list.iter().map(probe).collect();
        MemberProbe::fetch_all(&mut probes, set.view());
        for (upsert, probe) in self.list.iter_mut().zip(probes) {
            upsert.sought.hint = probe.0;
        }
    }

    #[inline(never)]
    fn find_destinations(
        &mut self,
        set: &Indexed,
        decide: impl Fn(usize, Option<f64>, f64) -> Option<f64>,
    ) {
        let list = set.list();
        let mut routes = ArrayVec::<_, { Upserts::MOST }>::new();
        let mut owners = ArrayVec::<_, { Upserts::MOST }>::new();
        for turn in 0..self.list.len() {
            if turn == SAMPLE && routes.is_empty() {
                return;
            }
            if let Some(later) = self.list.get(turn + FINDING_LEAD) {
                list.prefetch_block_if_any(later.sought.hint as u32);
            }
            let Upsert { sought, given, .. } = &mut self.list[turn];
            if let Some(score) = set.distant_score(sought, |old| decide(turn, old, *given)) {
                routes.push(Route::new(list, score));
                owners.push(turn);
            }
        }
        list.finish_routes(&mut routes);
        for (&owner, route) in owners.iter().zip(&routes) {
            self.list[owner].destination = route.node;
            list.prefetch_head(route.node);
        }
        for upsert in &self.list[..PLACING_LEAD] {
            list.prefetch_destination(upsert.destination);
        }
        self.has_destinations = true;
    }
}

impl SortedSet {
    /// As [`Self::upsert`] for each entry in turn. `decide` also gets the entry's score, and may be asked twice.
    /// For each score that is stored, `note` gets the one that it replaces.
    #[inline(always)]
    pub fn upsert_all<'m>(
        &mut self,
        mut entries: impl ExactSizeIterator<Item = Entry<'m>>,
        packing: Packing,
        decide: impl Fn(Option<f64>, f64) -> Option<f64>,
        mut note: impl FnMut(Option<f64>),
    ) {
        let mut upsert = |set: &mut Self, sought: Sought, given| {
            set.upsert(sought, packing, |old| {
                decide(old, given).inspect(|_| note(old))
            })
        };
        while entries.len() >= WORTH_OVERLAPPING && self.view().len() >= LONG_LIST {
            let mut upserts = Upserts::default();
            for entry in entries.by_ref().take(Upserts::MOST) {
                upserts.push(entry, 0);
            }
            upserts.find_nodes(self);
            upserts.plan(self, |_, old, given| decide(old, given));
            let mut turn = 0;
            while let Some((sought, given)) = upserts.turn_to(turn, self) {
                upsert(self, sought, given);
                turn += 1;
            }
        }
        entries.for_each(|Entry { score, member }| upsert(self, member.into(), score));
    }
}
