//! The words that `SORT` works on.

use std::ops::Range;

/// Words in one buffer, any of which may be missing.
#[derive(Default)]
pub struct Texts {
    bytes: Vec<u8>,
    places: Vec<Option<Range<usize>>>,
}

impl Texts {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let places = self.places.iter().cloned();
        places.map(|place| Some(&self.bytes[place?]))
    }

    /// Adds the word that is these pieces end to end.
    #[inline]
    pub fn push<const N: usize>(&mut self, pieces: [&[u8]; N]) {
        let start = self.bytes.len();
        for piece in pieces {
            self.bytes.extend_from_slice(piece);
        }
        self.places.push(Some(start..self.bytes.len()));
    }

    #[inline]
    pub fn push_missing(&mut self) {
        self.places.push(None);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.places.clear();
    }

    pub fn reverse(&mut self) {
        self.places.reverse();
    }

    /// Keeps the words with these indexes, in this order.
    pub fn choose(&mut self, indexes: &[usize]) {
        let place = |&index: &usize| self.places[index].clone();
        self.places = indexes.iter().map(place).collect();
    }
}
