//! Choosing a page's shape. The choice is made nowhere else, and depends on its bits alone, but for
//! a list that has just been computed.

use std::sync::LazyLock;

use super::edges::marked_runs;
use super::kernels;
use super::masked::Masked;
use super::page::{PAGE_BITS, PAGE_BYTES, PageRef, Shape};
use crate::memory::{Frame, FrameBytes};
use crate::system::has_wide_vectors;
use crate::types::offsets::OffsetBuffer;

/// Which shape suits a page without runs, by its count of set bits, or of clear ones if that is less.
/// Between the most offsets and the least that are dense, it is masked.
pub struct Bounds {
    pub most_offsets: usize,
    /// A list that an operator has made stays one up to here, since converting it takes long. It
    /// is then at most a tenth larger than a masked page.
    pub most_computed_offsets: usize,
    pub least_dense: usize,
}

impl Bounds {
    /// Whether there are masked pages, and so many set bits are too few for a dense one.
    pub fn is_sparse(&self, ones: usize) -> bool {
        ones < self.least_dense && self.most_offsets + 1 < self.least_dense
    }
}

/// A page is dense once another shape could take over half a frame. The sparsest masked page takes a
/// tenth more room than a list, and is much quicker to combine.
const WITH_MASKS: Bounds = Bounds {
    most_offsets: 383,
    most_computed_offsets: 768,
    least_dense: 3000,
};
const WITHOUT_MASKS: Bounds = Bounds {
    most_offsets: 2040,
    most_computed_offsets: 2040,
    least_dense: 2041,
};

/// With narrow vectors, lists are quicker than masks. Unit tests meet every shape on any processor.
pub static BOUNDS: LazyLock<Bounds> = LazyLock::new(|| {
    if has_wide_vectors() || cfg!(test) {
        WITH_MASKS
    } else {
        WITHOUT_MASKS
    }
});

/// An edge costs more time than an offset does.
pub const MOST_EDGES: usize = 1016;

/// Scratch space that lasts from page to page.
#[derive(Default)]
pub struct Compactor {
    list: OffsetBuffer,
    frame: Option<Frame>,
    /// Whether the pages are an operator's results.
    pub are_computed: bool,
}

impl Compactor {
    /// The same bits in their best shape, which is never [`Shape::Bytes`].
    pub fn compact<'a>(&'a mut self, page: PageRef<'a>) -> PageRef<'a> {
        match page.shape {
            Shape::Offsets(offsets) if offsets.len() <= 2 => page,
            Shape::Bytes(bytes) if bytes.len() < PAGE_BYTES => {
                let mut whole = FrameBytes::ZEROS;
                page.read(0, &mut whole.0);
                self.rebuild(Shape::Bytes(&whole.0).into(), None)
            }
            _ => self.rebuild(page, Some(page)),
        }
    }

    /// `unchanged` is the page itself, if it lives long enough to be the result.
    #[inline]
    fn rebuild<'a>(&'a mut self, page: PageRef, unchanged: Option<PageRef<'a>>) -> PageRef<'a> {
        let mut copy = None;
        let ones = match page.shape {
            Shape::Bytes(bytes) if !page.inverted && looks_dense(bytes) => {
                let bytes = bytes.first_chunk().expect("the page has been padded");
                kernels::copy_and_count(bytes, copy.insert(Frame::recycled()).make_mut())
            }
            _ => page.ones(),
        };
        let is_mostly_set = ones > PAGE_BITS / 2;
        let listed = ones.min(PAGE_BITS - ones);
        if listed == 0 {
            return PageRef::EMPTY.inverted_if(is_mostly_set);
        }
        let most_edges = MOST_EDGES.min(listed * 3 / 4);
        let bounds = &*BOUNDS;
        // A few bits will most likely be listed, and their edges are sooner counted in the list.
        let is_listed = matches!(page.shape, Shape::Bytes(_) | Shape::Dense { .. })
            && !page.inverted
            && ones <= bounds.most_offsets;
        let edges = if is_listed {
            list_offsets(page, ones, &mut self.list);
            count_edges(Shape::Offsets(&self.list), most_edges)
        } else {
            count_edges(page.shape, most_edges)
        };
        let has_runs = edges <= most_edges;
        let is_masked = (bounds.most_offsets + 1..bounds.least_dense).contains(&listed);
        let is_best = match page.shape {
            Shape::Edges(_) => has_runs,
            Shape::Offsets(offsets) if self.are_computed => {
                !has_runs && offsets.len() <= bounds.most_computed_offsets
            }
            Shape::Offsets(offsets) => !has_runs && offsets.len() <= bounds.most_offsets,
            Shape::Masked(masked) => !has_runs && is_masked && masked.marked() == listed,
            Shape::Dense { .. } => !has_runs && listed >= bounds.least_dense,
            Shape::Bytes(_) => false,
        };
        if is_best && let Some(unchanged) = unchanged {
            unchanged
        } else if has_runs {
            list_edges(page.shape, || edges, &mut self.list);
            PageRef::from(Shape::Edges(&self.list)).inverted_if(page.inverted)
        } else if is_masked {
            let inverted = page.inverted != is_mostly_set;
            let masked = with_bytes(page.shape, |bytes| {
                Masked::pack(bytes, inverted, listed, &mut self.list)
            });
            PageRef::from(Shape::Masked(masked)).inverted_if(is_mostly_set)
        } else if listed < bounds.least_dense {
            if !is_listed {
                list_offsets(page.inverted_if(is_mostly_set), listed, &mut self.list);
            }
            PageRef::from(Shape::Offsets(&self.list)).inverted_if(is_mostly_set)
        } else {
            let frame = self.frame.insert(copy.unwrap_or_else(|| {
                let mut frame = Frame::recycled();
                page.read(0, &mut frame.make_mut().0);
                frame
            }));
            Shape::Dense {
                frame,
                marked: ones as u32,
            }
            .into()
        }
    }
}

/// A guess from the first bytes, most of which would otherwise be all clear or all set.
pub fn looks_dense(bytes: &[u8]) -> bool {
    const SAMPLE: usize = 32;
    let is_mixed = |&&byte: &&u8| byte != 0 && byte != u8::MAX;
    bytes.iter().take(SAMPLE).filter(is_mixed).count() > SAMPLE / 4
}

/// A page with this many edges has too many set bits for any list, and too many clear ones.
pub fn is_surely_dense(page: &[u8]) -> bool {
    let limit = 2 * BOUNDS.least_dense;
    kernels::count_edges(page, limit) > limit
}

/// Shows `look` the marks as a whole page of bytes.
#[inline]
pub fn with_bytes<R>(shape: Shape, look: impl FnOnce(&[u8; PAGE_BYTES]) -> R) -> R {
    match shape {
        Shape::Dense { frame, .. } => look(&frame.0),
        Shape::Bytes(bytes) if let Some(whole) = bytes.first_chunk() => look(whole),
        _ => {
            let mut bytes = FrameBytes::ZEROS;
            PageRef::from(shape).read(0, &mut bytes.0);
            look(&bytes.0)
        }
    }
}

/// Counting may stop once it has passed `limit`.
#[inline]
pub fn count_edges(shape: Shape, limit: usize) -> usize {
    match shape {
        Shape::Edges(edges) => edges.len(),
        Shape::Offsets(offsets) => count_edges_of_offsets(offsets, limit),
        Shape::Masked(masked) => match masked.least_edges(limit) {
            least if least > limit => least,
            _ => with_bytes(shape, |bytes| kernels::count_edges(bytes, limit)),
        },
        Shape::Dense { frame, .. } => kernels::count_edges(&frame.0, limit),
        Shape::Bytes(bytes) => {
            let ends_a_run =
                bytes.len() < PAGE_BYTES && bytes.last().is_some_and(|last| last & 1 == 1);
            kernels::count_edges(bytes, limit) + usize::from(ends_a_run)
        }
    }
}

fn count_edges_of_offsets(offsets: &[u16], limit: usize) -> usize {
    /// Offsets between looks at the limit.
    const STRIDE: usize = 128;
    let [_, later @ ..] = offsets else { return 0 };
    let mut edges = 2 - usize::from(offsets.last() == Some(&u16::MAX));
    for (offsets, later) in offsets.chunks(STRIDE).zip(later.chunks(STRIDE)) {
        let pairs = offsets.iter().zip(later);
        let gaps: u16 = pairs.map(|(a, b)| u16::from(b - a != 1)).sum();
        edges += 2 * usize::from(gaps);
        if edges > limit {
            break;
        }
    }
    edges
}

/// The edges of the marked runs, which are listed in `spare` unless they are stored.
#[inline]
pub fn edges_of<'a>(shape: Shape<'a>, spare: &'a mut OffsetBuffer) -> &'a [u16] {
    if let Shape::Edges(edges) = shape {
        return edges;
    }
    list_edges(shape, || count_edges(shape, usize::MAX), spare);
    spare
}

fn list_edges(shape: Shape, count: impl FnOnce() -> usize, out: &mut OffsetBuffer) {
    match shape {
        Shape::Edges(edges) => out.filter(edges, |_| true),
        Shape::Offsets(offsets) => {
            out.fill(2 * offsets.len(), |out| {
                for (edges, &offset) in out.as_chunks_mut().0.iter_mut().zip(offsets) {
                    *edges = [offset, offset.wrapping_add(1)];
                }
                2 * offsets.len() - usize::from(offsets.last() == Some(&u16::MAX))
            });
            // One bit ends where its neighbour starts.
            out.drop_repeats(false);
        }
        Shape::Masked(_) | Shape::Dense { .. } | Shape::Bytes(_) => {
            let edges = with_bytes(shape, kernels::edges);
            out.extract(&edges.0, false, count());
        }
    }
}

/// The offsets of a page's set bits, of which there are `ones`.
pub fn list_offsets(page: PageRef, ones: usize, out: &mut OffsetBuffer) {
    if let (Shape::Masked(masked), false) = (page.shape, page.inverted) {
        return masked.list(out);
    } else if !matches!(page.shape, Shape::Offsets(_) | Shape::Edges(_)) {
        return with_bytes(page.shape, |bytes| out.extract(bytes, page.inverted, ones));
    }
    out.fill(ones, |out| {
        let store = |(slot, offset): (&mut u16, usize)| *slot = offset as u16;
        match page.shape {
            Shape::Edges(edges) if !page.inverted => out
                .iter_mut()
                .zip(marked_runs(edges).flatten())
                .for_each(store),
            _ => out.iter_mut().zip(page.offsets(0)).for_each(store),
        }
        ones
    });
}
