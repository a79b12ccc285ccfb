//! The arguments of one request, the command's name first.

use smallvec::SmallVec;

/// Where an argument lies in a buffer.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

/// Arguments borrowed from the buffer that they arrived in. Iterating consumes them.
#[derive(Clone, Copy, Default)]
pub struct Args<'a>(&'a [&'a [u8]]);

/// The list that [`Args`] go through. Up to `N` words need no allocation.
#[derive(Default)]
pub struct Words<'a, const N: usize = 16>(SmallVec<[&'a [u8]; N]>);

impl<'a, const N: usize> Words<'a, N> {
    #[inline(always)]
    pub(super) fn add_spans(&mut self, buffer: &'a [u8], spans: &[Span]) {
        self.0
            .extend(spans.iter().map(|span| &buffer[span.start..span.end]));
    }

    #[inline(always)]
    pub fn args(&self) -> Args<'_> {
        Args(&self.0)
    }
}

impl<'a> Args<'a> {
    #[inline]
    pub fn new(words: &'a [&'a [u8]]) -> Self {
        Self(words)
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.0.get(index).copied()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// All but the first `count`.
    #[inline]
    pub fn after(self, count: usize) -> Self {
        Self(self.0.get(count..).unwrap_or_default())
    }

    /// At most the first `count`.
    #[inline]
    pub fn first(self, count: usize) -> Self {
        Self(self.0.get(..count).unwrap_or(self.0))
    }

    #[inline]
    pub fn pairs(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let pairs = self.0.as_chunks().0.iter();
        pairs.map(|&[first, second]| (first, second))
    }

    /// The arguments' lengths added up.
    pub fn bytes(self) -> usize {
        self.map(<[u8]>::len).sum()
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.0.split_off_first().copied()
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for Args<'_> {}

/// Arguments that outlive their request.
#[derive(Clone, Default)]
pub struct OwnedArgs {
    buffer: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedArgs {
    /// Empties it, and keeps its buffers unless they are large.
    #[inline]
    pub fn clear(&mut self) {
        const KEPT: usize = 4096;
        if self.buffer.capacity() + self.spans.capacity() * size_of::<Span>() > KEPT {
            *self = Self::default();
        }
        self.buffer.clear();
        self.spans.clear();
    }

    #[inline]
    pub fn append(&mut self, arguments: Args) {
        for argument in arguments {
            let start = self.buffer.len();
            self.buffer.extend_from_slice(argument);
            self.spans.push(Span {
                start,
                end: self.buffer.len(),
            });
        }
    }

    #[inline]
    pub fn words(&self) -> Words<'_> {
        let mut words = Words::default();
        words.add_spans(&self.buffer, &self.spans);
        words
    }

    pub fn used_memory(&self) -> usize {
        self.buffer.len() + size_of_val(&self.spans[..])
    }
}

impl From<Args<'_>> for OwnedArgs {
    fn from(arguments: Args) -> Self {
        let mut owned = Self {
            buffer: Vec::with_capacity(arguments.bytes()),
            spans: Vec::with_capacity(arguments.len()),
        };
        owned.append(arguments);
        owned
    }
}
