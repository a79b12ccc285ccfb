//! The arguments of one request, the command's name first.

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

/// Arguments borrowed from the buffer that they arrived in. Iterating consumes them.
#[derive(Clone, Copy, Default)]
pub struct Args<'a> {
    pub(super) buffer: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Args<'a> {
    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        self.spans
            .get(index)
            .map(|span| &self.buffer[span.start..span.end])
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// All but the first `count`.
    #[inline]
    pub fn after(self, count: usize) -> Self {
        Self {
            spans: self.spans.get(count..).unwrap_or_default(),
            ..self
        }
    }

    /// At most the first `count`.
    #[inline]
    pub fn first(self, count: usize) -> Self {
        Self {
            spans: self.spans.get(..count).unwrap_or(self.spans),
            ..self
        }
    }

    pub fn pairs(mut self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone {
        std::iter::from_fn(move || Some((self.next()?, self.next()?)))
    }

    /// The arguments' lengths added up.
    pub fn bytes(self) -> usize {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let span = self.spans.split_off_first()?;
        Some(&self.buffer[span.start..span.end])
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.spans.len(), Some(self.spans.len()))
    }
}

impl ExactSizeIterator for Args<'_> {}

/// Arguments that outlive their request, or that a script made.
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
        if self.memory() > KEPT {
            *self = Self::default();
        }
        self.buffer.clear();
        self.spans.clear();
    }

    #[inline]
    pub fn push(&mut self, argument: &[u8]) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(argument);
        self.spans.push(Span {
            start,
            end: self.buffer.len(),
        });
    }

    /// Adds several arguments in one copy, along with whatever lies between them.
    #[inline]
    pub fn append(&mut self, arguments: Args) {
        let (Some(first), Some(last)) = (arguments.spans.first(), arguments.spans.last()) else {
            return;
        };
        let base = self.buffer.len();
        self.buffer
            .extend_from_slice(&arguments.buffer[first.start..last.end]);
        self.spans.extend(arguments.spans.iter().map(|span| Span {
            start: span.start - first.start + base,
            end: span.end - first.start + base,
        }));
    }

    pub fn args(&self) -> Args<'_> {
        Args {
            buffer: &self.buffer,
            spans: &self.spans,
        }
    }

    pub fn used_memory(&self) -> usize {
        self.buffer.len() + size_of_val(&self.spans[..])
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.buffer.capacity() + self.spans.capacity() * size_of::<Span>()
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for OwnedArgs {
    fn from_iter<I: IntoIterator<Item = T>>(arguments: I) -> Self {
        let mut owned = Self::default();
        arguments
            .into_iter()
            .for_each(|argument| owned.push(argument.as_ref()));
        owned
    }
}
