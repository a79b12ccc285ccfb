//! Shared slices that count towards [`in_pages`](super::in_pages) once, however many share them.

use triomphe::{Arc, HeaderSlice};

use super::allocator::{Account, Pages};

struct Receipt(u32);

impl Drop for Receipt {
    fn drop(&mut self) {
        Pages::record(0, self.0 as usize);
    }
}

#[derive(Clone)]
pub struct PageSlice<T>(Arc<HeaderSlice<Receipt, [T]>>);

impl<T> PageSlice<T> {
    /// The bytes that come before the items.
    pub const HEADER: usize =
        (size_of::<usize>() + size_of::<Receipt>()).next_multiple_of(align_of::<T>());

    pub fn new(items: impl ExactSizeIterator<Item = T>) -> Self {
        let bytes = Self::HEADER + items.len() * size_of::<T>();
        Pages::record(bytes, 0);
        Self(Arc::from_header_and_iter(Receipt(bytes as u32), items))
    }

    #[inline]
    pub fn is_unique(&self) -> bool {
        self.0.is_unique()
    }

    /// `None` while it is shared.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut [T]> {
        Arc::get_mut(&mut self.0).map(|whole| &mut whole.slice)
    }
}

impl<T> std::ops::Deref for PageSlice<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0.slice
    }
}
