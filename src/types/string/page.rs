//! Reading 8 KiB of a string, in whichever shape it has.

use std::ops::Range;

use super::edges::{self, count_marked};
use super::listed::{self, count_before, indices, search};
use super::masked::Masked;
use super::{bits, kernels, marking, painting};
use crate::memory::{FRAME_BYTES, Frame, FrameBytes, Wanted, prefetch, prefetch_all};

pub const PAGE_BYTES: usize = FRAME_BYTES;
pub const PAGE_BITS: usize = PAGE_BYTES * 8;
pub const PAGE_WORDS: usize = PAGE_BITS / bits::WORD_BITS;
/// So many lookups touch most cache lines of a dense page, and the processor fetches those by itself.
const LOOKUPS_OF_ALL_LINES: usize = 192;

/// Which of a page's bits are *marked*.
#[derive(Clone, Copy)]
pub enum Shape<'a> {
    /// These, rising.
    Offsets(&'a [u16]),
    /// From the first of these up to the second, from the third up to the fourth, and so on. After
    /// an odd number, the last run reaches the end of the page.
    Edges(&'a [u16]),
    Masked(Masked<'a>),
    Dense {
        frame: &'a Frame,
        marked: u32,
    },
    /// The start of the page, lent by a flat string.
    Bytes(&'a [u8]),
}

/// The marked bits are the set ones, or the clear ones if the page is inverted. So negating a page
/// is free, and a nearly full one is as small as a nearly empty one.
#[derive(Clone, Copy)]
pub struct PageRef<'a> {
    pub shape: Shape<'a>,
    pub inverted: bool,
}

impl std::ops::Not for PageRef<'_> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        self.inverted_if(true)
    }
}

impl<'a> From<Shape<'a>> for PageRef<'a> {
    #[inline(always)]
    fn from(shape: Shape<'a>) -> Self {
        Self {
            shape,
            inverted: false,
        }
    }
}

impl<'a> PageRef<'a> {
    pub const EMPTY: Self = Self {
        shape: Shape::Offsets(&[]),
        inverted: false,
    };
    pub const FULL: Self = Self {
        shape: Shape::Offsets(&[]),
        inverted: true,
    };

    #[inline(always)]
    pub fn inverted_if(self, invert: bool) -> Self {
        Self {
            shape: self.shape,
            inverted: self.inverted != invert,
        }
    }

    /// The offsets of its set bits, if that is how it is stored.
    #[inline(always)]
    pub fn as_offsets(self) -> Option<&'a [u16]> {
        match self.shape {
            Shape::Offsets(offsets) if !self.inverted => Some(offsets),
            _ => None,
        }
    }

    /// Its bytes, if that is how it is stored.
    #[inline(always)]
    pub fn as_frame(self) -> Option<&'a FrameBytes> {
        match self.shape {
            Shape::Dense { frame, .. } if !self.inverted => Some(frame),
            _ => None,
        }
    }

    /// Whether it is plain to see that no bit is set. For a stored page it always is.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        match self.shape {
            Shape::Offsets(list) | Shape::Edges(list) => list.is_empty() && !self.inverted,
            Shape::Masked(masked) => !self.inverted && masked.marked() == 0,
            Shape::Dense { marked, .. } => {
                marked as usize == PAGE_BITS * usize::from(self.inverted)
            }
            Shape::Bytes(bytes) => bytes.is_empty() && !self.inverted,
        }
    }

    #[inline(always)]
    pub fn is_full(self) -> bool {
        (!self).is_empty()
    }

    #[inline]
    pub fn ones(self) -> usize {
        let marked = match self.shape {
            Shape::Offsets(offsets) => offsets.len(),
            Shape::Edges(edges) => count_marked(edges),
            Shape::Masked(masked) => masked.marked(),
            Shape::Dense { marked, .. } => marked as usize,
            Shape::Bytes(bytes) => kernels::count(bytes) as usize,
        };
        if self.inverted {
            PAGE_BITS - marked
        } else {
            marked
        }
    }

    /// About where [`Self::get`] will look.
    #[inline(always)]
    pub fn want(self, offset: usize) -> Wanted {
        match self.shape {
            Shape::Offsets(list) | Shape::Edges(list) => {
                let likely = &list[listed::likely_places(list, offset)];
                Wanted::new(likely.as_ptr(), size_of_val(likely))
            }
            Shape::Masked(masked) => masked.want(offset),
            Shape::Dense { frame, .. } => Wanted::new(&frame.0[offset / 8], 1),
            Shape::Bytes(_) => Wanted::default(),
        }
    }

    /// Fetches what looking up these offsets would read.
    #[inline]
    pub fn prefetch_all(self, offsets: &[u16]) {
        match self.shape {
            Shape::Dense { .. } if offsets.len() >= LOOKUPS_OF_ALL_LINES => {}
            Shape::Dense { frame, .. } => {
                for &offset in offsets {
                    prefetch(&frame.0[usize::from(offset) / 8]);
                }
            }
            Shape::Masked(masked) if offsets.len() <= 2 => masked.prefetch_summary(),
            Shape::Masked(masked) => prefetch_all(bytemuck::cast_slice(masked.0)),
            Shape::Offsets(list) | Shape::Edges(list)
                if listed::is_searched(list, offsets.len()) =>
            {
                for &offset in offsets {
                    self.want(offset.into()).prefetch();
                }
            }
            Shape::Offsets(list) | Shape::Edges(list) => prefetch_all(bytemuck::cast_slice(list)),
            Shape::Bytes(_) => {}
        }
    }

    #[inline(always)]
    pub fn get(self, offset: u16) -> bool {
        let is_marked = match self.shape {
            Shape::Dense { frame, .. } => bits::get(&frame.0, offset.into()),
            Shape::Offsets(offsets) => search(offsets, offset).is_ok(),
            Shape::Edges(edges) => count_before(edges, usize::from(offset) + 1) % 2 == 1,
            Shape::Masked(masked) => masked.get(offset.into()),
            Shape::Bytes(bytes) => bits::get(bytes, offset.into()),
        };
        is_marked != self.inverted
    }

    /// Those bits of `mask` that are set in one word.
    #[inline(always)]
    pub fn word(self, word: usize, mask: u64) -> u64 {
        let marks = match self.shape {
            Shape::Dense { frame, .. } => bits::word(&frame.0, word),
            Shape::Offsets(offsets) => listed::marks_of_offsets(offsets, word),
            Shape::Edges(edges) => listed::marks_of_edges(edges, word),
            Shape::Masked(masked) => masked.word(word, mask),
            Shape::Bytes(bytes) => bits::word(bytes, word),
        };
        mask & if self.inverted { !marks } else { marks }
    }

    /// Appends some of its bytes.
    pub fn append(self, range: Range<usize>, out: &mut Vec<u8>) {
        let end = out.len();
        match self.shape {
            Shape::Masked(masked) if range.len() == PAGE_BYTES => masked.append(self.inverted, out),
            _ if let Some(frame) = self.as_frame() => out.extend_from_slice(&frame.0[range]),
            Shape::Edges(edges) if range.len() == PAGE_BYTES => {
                painting::expand(edges, self.inverted, append_zeros(out));
            }
            _ if let (Some(offsets), PAGE_BYTES) = (self.as_offsets(), range.len()) => {
                marking::paint_offsets(append_zeros(out), offsets, |word, mask| word | mask);
            }
            _ => {
                out.resize(end + range.len(), 0);
                self.read(range.start, &mut out[end..]);
            }
        }
    }

    /// Copies out the bytes from byte `start` on.
    #[inline]
    pub fn read(self, start: usize, out: &mut [u8]) {
        let range = start * 8..(start + out.len()) * 8;
        match self.shape {
            Shape::Dense { frame, .. } => out.copy_from_slice(&frame.0[start..][..out.len()]),
            Shape::Masked(masked) => masked.read(start, out),
            Shape::Bytes(bytes) => bits::read_padded(bytes, start, out),
            Shape::Offsets(offsets) if let Some(whole) = out.as_mut_array::<PAGE_BYTES>() => {
                whole.fill(0);
                marking::paint_offsets(whole, offsets, |word, mask| word | mask);
            }
            Shape::Offsets(offsets) => {
                out.fill(0);
                for &offset in &offsets[indices(offsets, range)] {
                    out[usize::from(offset) / 8 - start] |= bits::mask(offset.into());
                }
            }
            Shape::Edges(edges) if let Some(whole) = out.as_mut_array() => {
                whole.fill(0);
                return painting::expand(edges, self.inverted, whole);
            }
            Shape::Edges(edges) => painting::read(edges, start, out),
        }
        if self.inverted {
            out.iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    /// The set bits in a non-empty range.
    pub fn count(self, range: Range<usize>) -> usize {
        let len = range.len();
        let marked = match self.shape {
            _ if len == PAGE_BITS => return self.ones(),
            Shape::Offsets(offsets) => indices(offsets, range).len(),
            Shape::Edges(edges) => edges::count_within(edges, range),
            Shape::Masked(masked) => masked.count(range),
            Shape::Dense { frame, .. } => bits::count(&frame.0, range) as usize,
            Shape::Bytes(bytes) => bits::count(bytes, range) as usize,
        };
        if self.inverted { len - marked } else { marked }
    }

    /// The first offset from `from` on whose bit equals `bit`.
    pub fn position(self, bit: bool, from: usize) -> Option<usize> {
        let wants_marked = bit != self.inverted;
        let found = match self.shape {
            Shape::Offsets(offsets) => {
                let later = offsets[indices(offsets, from..PAGE_BITS)].iter();
                first_among(later.map(|&offset| offset.into()), wants_marked, from)?
            }
            Shape::Masked(masked) => first_among(masked.offsets(from), wants_marked, from)?,
            Shape::Edges(edges) => {
                let passed = count_before(edges, from + 1);
                if (passed % 2 == 1) == wants_marked {
                    from
                } else {
                    (*edges.get(passed)?).into()
                }
            }
            Shape::Dense { frame, .. } => bits::offsets(&frame.0, wants_marked, from).next()?,
            Shape::Bytes(bytes) => {
                let beyond = (!wants_marked).then_some(from.max(bytes.len() * 8));
                bits::offsets(bytes, wants_marked, from).next().or(beyond)?
            }
        };
        (found < PAGE_BITS).then_some(found)
    }

    /// The runs of set bits from `from` on.
    pub fn runs(self, mut from: usize) -> impl Iterator<Item = Range<usize>> + use<'a> {
        std::iter::from_fn(move || {
            let start = self.position(true, from)?;
            from = self.position(false, start).unwrap_or(PAGE_BITS);
            Some(start..from)
        })
    }

    /// The offsets of the set bits from `from` on.
    pub fn offsets(self, from: usize) -> impl Iterator<Item = usize> + use<'a> {
        let (mut listed, mut bytes, mut masked, mut runs) = (&[][..], &[][..], None, Self::EMPTY);
        match self.shape {
            Shape::Offsets(offsets) if !self.inverted => {
                listed = &offsets[indices(offsets, from..PAGE_BITS)];
            }
            Shape::Masked(marks) if !self.inverted => masked = Some(marks),
            Shape::Dense { frame, .. } => bytes = &frame.0,
            _ => runs = self,
        }
        listed
            .iter()
            .map(|&offset| offset.into())
            .chain(bits::offsets(bytes, !self.inverted, from))
            .chain(
                masked
                    .into_iter()
                    .flat_map(move |marks| marks.offsets(from)),
            )
            .chain(runs.runs(from).flatten())
    }
}

#[inline(always)]
fn append_zeros(out: &mut Vec<u8>) -> &mut [u8; PAGE_BYTES] {
    out.resize(out.len() + PAGE_BYTES, 0);
    out.last_chunk_mut().expect("it has just grown")
}

/// The first offset from `from` on that is marked, or is not. `marks` are those from there on.
#[inline]
fn first_among(
    mut marks: impl Iterator<Item = usize>,
    wants_marked: bool,
    from: usize,
) -> Option<usize> {
    if wants_marked {
        marks.next()
    } else {
        Some(from + marks.zip(from..).take_while(|(a, b)| a == b).count())
    }
}
