//! Searches by score that take their steps in turn, as those by rank do in `descent`.

use std::hint::select_unpredictable;

use arrayvec::ArrayVec;

use super::{HEAD, Link, Skiplist};
use crate::memory::prefetch;

/// A search for the last node that starts below a score.
#[derive(Clone, Copy)]
pub struct Route {
    score: f64,
    level: u32,
    pub node: u32,
}

impl Route {
    #[inline(always)]
    pub fn new(list: &Skiplist, score: f64) -> Self {
        Self {
            score,
            level: list.levels as u32 - 1,
            node: HEAD,
        }
    }

    /// Takes a few steps, and returns whether it may have more to take. One that has arrived stays.
    #[inline(always)]
    fn advance(&mut self, links: &[Link]) -> bool {
        const STEPS: usize = 2;
        let (mut node, mut level) = (self.node, self.level);
        let mut goes_on = true;
        for _ in 0..STEPS {
            let link = links[(node + level) as usize];
            let passes = link.next_score < self.score;
            goes_on = passes | (level > 0);
            node = select_unpredictable(passes, link.next, node);
            level = level.saturating_sub((!passes).into());
        }
        (self.node, self.level) = (node, level);
        prefetch(links.as_ptr().wrapping_add((node + level) as usize));
        goes_on
    }
}

impl Skiplist {
    /// Takes routes to their ends, and fetches the nodes there.
    #[inline(never)]
    pub fn finish_routes<const N: usize>(&self, routes: &mut ArrayVec<Route, N>) {
        let links = &self.links[..];
        let routes = &mut routes[..];
        let mut unfinished: [usize; N] = std::array::from_fn(|number| number);
        let mut count = routes.len();
        while count > 0 {
            for turn in 0..std::mem::take(&mut count) {
                let number = unfinished[turn];
                unfinished[count] = number;
                count += usize::from(routes[number].advance(links));
            }
        }
        for route in routes {
            self.prefetch_node(route.node);
            self.parents.prefetch_item(route.node as usize);
        }
    }
}
