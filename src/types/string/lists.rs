//! Loops over lists of offsets and edges, which seldom branch on the data.

use crate::types::offsets::OffsetBuffer;

/// The edges of the bits that are set in both pages. `is_set` says how each page starts.
pub fn intersect_edges([a, b]: [&[u16]; 2], mut is_set: [bool; 2], out: &mut OffsetBuffer) {
    out.fill(a.len() + b.len(), |out| {
        let [mut next_a, mut next_b, mut len] = [0; 3];
        while next_a < a.len() && next_b < b.len() {
            let was_set = is_set[0] & is_set[1];
            let edge = a[next_a].min(b[next_b]);
            let turns = [a[next_a] == edge, b[next_b] == edge];
            is_set = [is_set[0] ^ turns[0], is_set[1] ^ turns[1]];
            next_a += usize::from(turns[0]);
            next_b += usize::from(turns[1]);
            out[len] = edge;
            len += usize::from(was_set != is_set[0] & is_set[1]);
        }
        for (rest, counts) in [(&a[next_a..], is_set[1]), (&b[next_b..], is_set[0])] {
            if counts {
                out[len..][..rest.len()].copy_from_slice(rest);
                len += rest.len();
            }
        }
        len
    });
}

/// The first and the last offsets of any number of runs.
#[derive(Default)]
pub struct Runs {
    firsts: OffsetBuffer,
    lasts: OffsetBuffer,
}

impl Runs {
    /// Adds the runs between a page's edges, or those outside them.
    #[inline]
    pub fn add(&mut self, mut edges: &[u16], is_outside: bool) {
        if is_outside {
            let end = edges.split_off_first().copied();
            if end != Some(0) {
                self.firsts.push(0);
                self.lasts.push(end.unwrap_or(0).wrapping_sub(1));
            }
        }
        let (pairs, open) = edges.as_chunks::<2>();
        self.firsts.extend(pairs.iter().map(|&[first, _]| first));
        self.lasts.extend(pairs.iter().map(|[_, end]| end - 1));
        if let &[first] = open {
            self.firsts.push(first);
            self.lasts.push(u16::MAX);
        }
    }

    /// The edges of their union. With both lists sorted, it has a gap wherever a last offset falls
    /// short of the next first one.
    pub fn unite(&mut self, out: &mut OffsetBuffer) {
        self.firsts.sort();
        self.lasts.sort();
        out.fill(2 * self.firsts.len(), |out| {
            let (Some(&first), Some(&last)) = (self.firsts.first(), self.lasts.last()) else {
                return 0;
            };
            out[0] = first;
            let mut len = 1;
            for (&last, &next) in self.lasts.iter().zip(&self.firsts[1..]) {
                out[len] = last.wrapping_add(1);
                out[len + 1] = next;
                len += 2 * usize::from(u32::from(last) + 1 < u32::from(next));
            }
            out[len] = last.wrapping_add(1);
            len + usize::from(last < u16::MAX)
        });
        self.firsts.clear();
        self.lasts.clear();
    }
}

/// Keeps the offsets that lie in a page's runs of set bits.
pub fn keep_within(offsets: &[u16], edges: &[u16], starts_set: bool, out: &mut OffsetBuffer) {
    out.fill(offsets.len(), |out| {
        let [mut next, mut passed, mut kept] = [0; 3];
        while let Some(&offset) = offsets.get(next) {
            let is_behind = edges.get(passed).is_some_and(|&edge| edge <= offset);
            out[kept] = offset;
            kept += usize::from(!is_behind & ((passed % 2 == 1) != starts_set));
            next += usize::from(!is_behind);
            passed += usize::from(is_behind);
        }
        kept
    });
}
