//! The operators of `BITOP` and its kin.

use smallvec::SmallVec;

use super::combine::{Combiner, Operands};
use super::compact::BOUNDS;
use super::owned_page::Page;
use super::page::{PAGE_BYTES, PageRef};
use super::sieve::{Sieve, Term};
use super::sources::{Formula, Sources};
use super::tally::Quorum;
use super::writing::LONGEST_FLAT;
use super::{Str, StrRef, flat, kernels};
use crate::memory::SharedBytes;

/// Looking up one bit costs as much as combining so many plain bytes and compressing the result.
const BYTES_PER_LOOKUP: usize = 32;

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

impl Formula for BitOp {
    fn holds_for_zeros(&self) -> bool {
        *self == Self::Not
    }

    fn is_one_step(&self) -> bool {
        !matches!(self, Self::Diff1 | Self::AndOr)
    }

    #[inline]
    fn evaluate<R>(
        &self,
        combiner: &mut Combiner,
        pages: &mut Operands,
        take: impl FnOnce(PageRef) -> R,
    ) -> R {
        let first = pages[0];
        match *self {
            Self::And => take(combiner.and(pages)),
            Self::Or => take(combiner.or(pages)),
            Self::Xor => take(combiner.xor(pages)),
            Self::Not => take(!first),
            Self::Diff => take(subtract(combiner, pages)),
            // A few offsets are looked up in the others, which spares uniting those.
            Self::AndOr if first.as_offsets().is_some() => {
                let lacking = Page::from(subtract(combiner, pages));
                take(combiner.and(&mut Operands::from_slice(&[first, !lacking.view()])))
            }
            Self::AndOr | Self::Diff1 => {
                pages.remove(0);
                let union = Page::from(combiner.or(pages));
                let first = first.inverted_if(*self == Self::Diff1);
                take(combiner.and(&mut Operands::from_slice(&[union.view(), first])))
            }
            Self::One => take(combiner.vote(Quorum::Exactly(1), pages)),
            Self::AtLeast(wanted) => take(combiner.vote(Quorum::AtLeast(wanted), pages)),
        }
    }

    fn sift(&self, strings: &[StrRef], group: usize, sieve: &mut Sieve) -> bool {
        let terms = strings.iter().enumerate().map(|(at, &string)| Term {
            string,
            inverted: at > 0 && *self != Self::And,
        });
        let is_sifted = matches!(self, Self::And | Self::Diff | Self::AndOr)
            && sieve.try_intersect(terms, group);
        if is_sifted && *self == Self::AndOr {
            sieve.complement_within(strings[0], group);
        }
        is_sifted
    }
}

fn subtract<'r, 'p: 'r>(combiner: &'r mut Combiner, pages: &mut Operands<'p>) -> PageRef<'r> {
    pages[1..].iter_mut().for_each(|page| *page = !*page);
    combiner.and(pages)
}

/// A guess from their first bytes. Pages are packed while such an intersection is computed.
fn seem_to_share_few(a: &[u8], b: &[u8]) -> bool {
    const SAMPLE: usize = 256;
    let [a, b] = [a, b].map(|bytes| bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    let ones: u32 = a
        .zip(b)
        .take(SAMPLE / 8)
        .map(|(a, b)| (a & b).count_ones())
        .sum();
    BOUNDS.is_sparse(ones as usize * PAGE_BYTES / SAMPLE)
}

impl BitOp {
    pub fn apply(self, sources: &Sources) -> Str {
        match self.apply_flat(sources) {
            Some(bytes) => bytes.into(),
            None => sources.combine(&self),
        }
    }

    /// The set bits of the result.
    pub fn count(self, sources: &Sources) -> u64 {
        match self.apply_flat(sources) {
            Some(bytes) => kernels::count(&bytes),
            None => sources.count(&self),
        }
    }

    /// The result as plain bytes, if the sources are mostly that and none that bounds it has few bits.
    fn apply_flat(self, sources: &Sources) -> Option<SharedBytes> {
        let strings = sources.strings.iter();
        let is_paged = |string: &&StrRef| matches!(string, StrRef::Large(_));
        let paged = strings.clone().filter(is_paged).count();
        if 2 * paged > strings.len() || (paged > 0 && sources.len() > LONGEST_FLAT) {
            return None;
        }
        let leaders = match self {
            Self::And => strings.len(),
            Self::Diff | Self::AndOr => 1,
            _ => 0,
        };
        let has_few_bits = |string: &StrRef| {
            let ones = string.count_all() as usize;
            ones <= sources.len() / BYTES_PER_LOOKUP
                || BOUNDS.is_sparse(ones * PAGE_BYTES / sources.len())
        };
        if strings
            .clone()
            .take(leaders)
            .filter(is_paged)
            .any(has_few_bits)
        {
            return None;
        }
        let flat = strings.map(|string| string.bytes(sources.len()));
        let flat: SmallVec<[_; 8]> = flat.collect::<Option<_>>()?;
        let bytes: SmallVec<[_; 8]> = flat.iter().map(|bytes| &bytes[..]).collect();
        if let (Self::And, &[a, b]) = (self, &bytes[..])
            && sources.len() > LONGEST_FLAT
            && seem_to_share_few(a, b)
        {
            return None;
        }
        flat::combine(self, &bytes, sources.len())
    }
}
