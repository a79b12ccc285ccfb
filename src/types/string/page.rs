//! 8 KiB of a string, stored by how many of its bits are set.
//!
//! Only [`Page::from_offsets`] and [`Page::from_frame`] choose a representation.

use std::ops::Range;

use super::{bits, kernels};
use crate::memory::{FRAME_BYTES, Frame, FrameBytes, PageSlice, good_size, prefetch};

pub const PAGE_BYTES: usize = FRAME_BYTES;
pub const PAGE_BITS: usize = PAGE_BYTES * 8;

/// A sparse page turns dense above this, where its offsets take half of a frame.
pub const DENSE_ABOVE: usize = 2048;
/// A dense page turns sparse at this. The gap keeps a page at the edge from flapping.
const SPARSE_AT: usize = 1024;
/// The offsets that fit in the page's own 24 bytes.
const FEW: usize = 11;

static ALL_ONES: FrameBytes = FrameBytes::ONES;

#[derive(Clone, Default)]
pub struct Page(Form);

#[derive(Clone)]
enum Form {
    Few { len: u8, offsets: [u16; FEW] },
    Sparse { len: u16, offsets: PageSlice<u16> },
    Dense { ones: u32, frame: Frame },
    Full,
}

impl Default for Form {
    fn default() -> Self {
        Page::EMPTY.0
    }
}

#[derive(Clone, Copy)]
pub enum PageView<'a> {
    /// The offsets of the set bits, ascending.
    Sparse(&'a [u16]),
    Dense(&'a FrameBytes),
}

impl Page {
    pub const EMPTY: Self = Self(Form::Few {
        len: 0,
        offsets: [0; FEW],
    });
    pub const FULL: Self = Self(Form::Full);

    /// A page of strictly ascending offsets.
    pub fn from_offsets(sorted: &[u16]) -> Self {
        let len = sorted.len();
        if len <= FEW {
            let mut offsets = [0; FEW];
            offsets[..len].copy_from_slice(sorted);
            Self(Form::Few {
                len: len as u8,
                offsets,
            })
        } else if len <= DENSE_ABOVE {
            let capacity = (good_size(PageSlice::<u16>::HEADER + size_of_val(sorted))
                - PageSlice::<u16>::HEADER)
                / 2;
            let mut offsets = PageSlice::new(std::iter::repeat_n(0, capacity));
            offsets.get_mut().expect("new")[..len].copy_from_slice(sorted);
            Self(Form::Sparse {
                len: len as u16,
                offsets,
            })
        } else {
            Self::from_frame(expand(sorted), len as u32)
        }
    }

    /// The page for a frame with `ones` set bits.
    pub fn from_frame(frame: Frame, ones: u32) -> Self {
        Self::without_frame(&frame.0, ones).unwrap_or(Self(Form::Dense { ones, frame }))
    }

    /// A page that starts with `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let ones = kernels::count(bytes) as u32;
        Self::without_frame(bytes, ones).unwrap_or_else(|| {
            let mut frame = Frame::recycled();
            let (head, tail) = frame.make_mut().0.split_at_mut(bytes.len());
            head.copy_from_slice(bytes);
            tail.fill(0);
            Self(Form::Dense { ones, frame })
        })
    }

    /// A page of ascending runs, each given by its first and last offset.
    pub fn from_runs(runs: &[[u16; 2]]) -> Self {
        let mut bytes = [0; PAGE_BYTES];
        for [first, last] in runs.iter().map(|run| run.map(usize::from)) {
            let (head, tail) = (0xff >> (first % 8), !(0x7f >> (last % 8)));
            match &mut bytes[first / 8..=last / 8] {
                [start, middle @ .., end] => {
                    (*start, *end) = (*start | head, tail);
                    middle.fill(0xff);
                }
                single => single[0] |= head & tail,
            }
        }
        Self::from_bytes(&bytes)
    }

    /// The page for these bytes, unless it would be dense.
    #[inline]
    fn without_frame(bytes: &[u8], ones: u32) -> Option<Self> {
        match ones as usize {
            0 => Some(Self::EMPTY),
            ones @ 1..=SPARSE_AT => {
                let mut offsets = Vec::with_capacity(ones);
                offsets.extend(
                    bits::offsets(bytes, true, 0)
                        .take(ones)
                        .map(|offset| offset as u16),
                );
                Some(Self::from_offsets(&offsets))
            }
            PAGE_BITS => Some(Self::FULL),
            _ => None,
        }
    }

    #[inline]
    pub fn view(&self) -> PageView<'_> {
        match &self.0 {
            Form::Few { len, offsets } => PageView::Sparse(&offsets[..usize::from(*len)]),
            Form::Sparse { len, offsets } => PageView::Sparse(&offsets[..usize::from(*len)]),
            Form::Dense { frame, .. } => PageView::Dense(frame),
            Form::Full => PageView::Dense(&ALL_ONES),
        }
    }

    #[inline]
    pub fn ones(&self) -> usize {
        match self.0 {
            Form::Few { len, .. } => len.into(),
            Form::Sparse { len, .. } => len.into(),
            Form::Dense { ones, .. } => ones as usize,
            Form::Full => PAGE_BITS,
        }
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Few { .. } | Form::Full => 0,
            Form::Sparse { offsets, .. } => PageSlice::<u16>::HEADER + 2 * offsets.len(),
            Form::Dense { .. } => PAGE_BYTES,
        }
    }

    /// The page's bytes, shared if it already has a frame.
    pub fn to_frame(&self) -> Frame {
        match (&self.0, self.view()) {
            (Form::Dense { frame, .. }, _) => frame.clone(),
            (_, PageView::Dense(bytes)) => Frame::copy_of(bytes),
            (_, PageView::Sparse(offsets)) => expand(offsets),
        }
    }

    #[inline]
    pub fn prefetch(&self, offset: usize) {
        match self.view() {
            PageView::Sparse(offsets) => prefetch(
                offsets
                    .as_ptr()
                    .wrapping_add(offsets.len() * offset / PAGE_BITS),
            ),
            PageView::Dense(bytes) => prefetch(&bytes.0[offset / 8]),
        }
    }

    #[inline]
    pub fn prefetch_all(&self, offsets: &[u16]) {
        if let PageView::Dense(bytes) = self.view() {
            for &offset in offsets {
                prefetch(&bytes.0[usize::from(offset / 8)]);
            }
        }
    }

    /// Appends the offsets of a sparse page. A few are copied at a fixed size, which needs no call.
    #[inline]
    pub fn append_offsets(&self, out: &mut Vec<u16>) {
        match (&self.0, self.view()) {
            (Form::Few { len, offsets }, _) => {
                out.extend_from_slice(offsets);
                out.truncate(out.len() - FEW + usize::from(*len));
            }
            (_, PageView::Sparse(offsets)) => out.extend_from_slice(offsets),
            (_, PageView::Dense(_)) => {}
        }
    }

    #[inline]
    pub fn get(&self, offset: u16) -> bool {
        match self.view() {
            PageView::Sparse(offsets) => offsets.binary_search(&offset).is_ok(),
            PageView::Dense(bytes) => bits::get(&bytes.0, offset.into()),
        }
    }

    /// Inverts the bits of `mask` in one byte.
    #[inline(always)]
    pub fn flip(&mut self, at: usize, mask: u8) {
        if let Form::Dense { .. } | Form::Full = self.0 {
            return self.edit_frame(|bytes| {
                let before = bytes[at].count_ones();
                bytes[at] ^= mask;
                bytes[at].count_ones() as i32 - before as i32
            });
        }
        let bit = mask.leading_zeros() as usize;
        self.flip_offset((at * 8 + bit) as u16);
        if mask != bits::mask(bit) {
            self.flip_rest(at, mask ^ bits::mask(bit));
        }
    }

    #[inline(never)]
    fn flip_rest(&mut self, at: usize, mask: u8) {
        self.flip(at, mask);
    }

    /// Inverts one bit of a sparse page.
    fn flip_offset(&mut self, offset: u16) {
        match &mut self.0 {
            Form::Few { len, offsets } => {
                if let Some(new_len) = flip_in_place(offsets, usize::from(*len), offset) {
                    *len = new_len as u8;
                    return;
                }
            }
            Form::Sparse { len, offsets } => {
                let (old_len, capacity) = (usize::from(*len), offsets.len());
                if (capacity / 2..DENSE_ABOVE).contains(&old_len)
                    && let Some(offsets) = offsets.get_mut()
                    && let Some(new_len) = flip_in_place(offsets, old_len, offset)
                {
                    *len = new_len as u16;
                    return;
                }
            }
            Form::Dense { .. } | Form::Full => {}
        }
        let PageView::Sparse(offsets) = self.view() else {
            unreachable!("the page is sparse")
        };
        let mut offsets = [offsets, &[0]].concat();
        let len = flip_in_place(&mut offsets, self.ones(), offset).expect("there is a spare slot");
        *self = Self::from_offsets(&offsets[..len]);
    }

    /// Changes the page as plain bytes. `edit` returns the change in the count of set bits.
    #[inline]
    fn edit_frame(&mut self, edit: impl FnOnce(&mut [u8; PAGE_BYTES]) -> i32) {
        if !matches!(self.0, Form::Dense { .. }) {
            self.0 = Form::Dense {
                ones: self.ones() as u32,
                frame: self.to_frame(),
            };
        }
        if let Form::Dense { ones, frame } = &mut self.0 {
            *ones = ones.wrapping_add_signed(edit(&mut frame.make_mut().0));
            if !(SPARSE_AT + 1..PAGE_BITS).contains(&(*ones as usize))
                && let Some(page) = Self::without_frame(&frame.0, *ones)
            {
                *self = page;
            }
        }
    }

    /// Copies out the bytes from byte `start` on.
    #[inline]
    pub fn read(&self, start: usize, out: &mut [u8]) {
        match self.view() {
            PageView::Dense(bytes) => out.copy_from_slice(&bytes.0[start..][..out.len()]),
            PageView::Sparse(offsets) => {
                out.fill(0);
                for &offset in &offsets[indices(offsets, start * 8..(start + out.len()) * 8)] {
                    out[usize::from(offset) / 8 - start] |= bits::mask(offset.into());
                }
            }
        }
    }

    /// Overwrites the bytes from byte `start` on.
    pub fn write(&mut self, start: usize, bytes: &[u8]) {
        if bytes.len() == PAGE_BYTES {
            *self = Self::from_bytes(bytes);
            return;
        }
        let added = kernels::count(bytes) as usize;
        match self.view() {
            PageView::Sparse(old) if old.len() + added <= DENSE_ABOVE => {
                let replaced = indices(old, start * 8..(start + bytes.len()) * 8);
                let mut offsets = Vec::with_capacity(old.len() + added);
                offsets.extend_from_slice(&old[..replaced.start]);
                offsets.extend(
                    bits::offsets(bytes, true, 0).map(|offset| (start * 8 + offset) as u16),
                );
                offsets.extend_from_slice(&old[replaced.end..]);
                *self = Self::from_offsets(&offsets);
            }
            _ => self.edit_frame(|frame| {
                let target = &mut frame[start..][..bytes.len()];
                let removed = kernels::count(target);
                target.copy_from_slice(bytes);
                added as i32 - removed as i32
            }),
        }
    }

    /// The set bits in a non-empty range.
    pub fn count(&self, range: Range<usize>) -> u64 {
        match self.view() {
            _ if range.len() == PAGE_BITS => self.ones() as u64,
            PageView::Sparse(offsets) => indices(offsets, range).len() as u64,
            PageView::Dense(bytes) => bits::count(&bytes.0, range),
        }
    }

    /// The offsets of the set bits from `from` on.
    pub fn offsets(&self, from: usize) -> impl Iterator<Item = usize> {
        let (sparse, dense): (&[u16], &[u8]) = match self.view() {
            PageView::Sparse(offsets) => (&offsets[indices(offsets, from..PAGE_BITS)], &[]),
            PageView::Dense(bytes) => (&[], &bytes.0),
        };
        sparse
            .iter()
            .map(|&offset| offset.into())
            .chain(bits::offsets(dense, true, from))
    }

    /// The first and last offset of each run of set bits.
    pub fn runs(&self) -> impl Iterator<Item = [usize; 2]> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let first = self.offsets(from).next()?;
            from = self.first_zero(first).unwrap_or(PAGE_BITS);
            Some([first, from - 1])
        })
    }

    pub fn count_runs(&self) -> usize {
        match self.view() {
            _ if self.ones() == PAGE_BITS => 1,
            PageView::Sparse(offsets) => offsets.chunk_by(|a, b| b - a == 1).count(),
            PageView::Dense(bytes) => kernels::count_runs(bytes),
        }
    }

    pub fn first_zero(&self, from: usize) -> Option<usize> {
        match self.view() {
            _ if self.ones() == PAGE_BITS => None,
            PageView::Dense(bytes) => bits::offsets(&bytes.0, false, from).next(),
            PageView::Sparse(_) => {
                let run = self
                    .offsets(from)
                    .zip(from..)
                    .take_while(|(set, next)| set == next)
                    .count();
                Some(from + run).filter(|&offset| offset < PAGE_BITS)
            }
        }
    }
}

/// Where the offsets inside `range` lie.
#[inline]
fn indices(offsets: &[u16], range: Range<usize>) -> Range<usize> {
    let before = |bound| offsets.partition_point(|&offset| usize::from(offset) < bound);
    before(range.start)..before(range.end)
}

/// Adds or removes `offset` among the first `len`, and returns the new length if there was room.
#[inline]
fn flip_in_place(offsets: &mut [u16], len: usize, offset: u16) -> Option<usize> {
    match offsets[..len].binary_search(&offset) {
        Ok(at) => {
            offsets.copy_within(at + 1..len, at);
            Some(len - 1)
        }
        Err(_) if len == offsets.len() => None,
        Err(at) => {
            offsets.copy_within(at..len, at + 1);
            offsets[at] = offset;
            Some(len + 1)
        }
    }
}

fn expand(offsets: &[u16]) -> Frame {
    let mut frame = Frame::recycled();
    let bytes = &mut frame.make_mut().0;
    bytes.fill(0);
    for &offset in offsets {
        bytes[usize::from(offset / 8)] |= bits::mask(offset.into());
    }
    frame
}
