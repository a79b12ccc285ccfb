//! Looking for many members in one set.

use super::forms::SetRef;
use super::packed::Packed;
use crate::types::Element;
use crate::types::starts::Starts;

pub struct Finder<'a> {
    set: SetRef<'a>,
    /// Those so far, and those that are sure to come.
    lookups: usize,
    /// A listed set gets these once there are enough.
    indexed: Option<(Packed<'a>, Starts)>,
}

impl<'a> Finder<'a> {
    #[inline]
    pub fn new(set: SetRef<'a>) -> Self {
        Self {
            set,
            lookups: 0,
            indexed: None,
        }
    }

    #[inline]
    pub fn prepare_for(&mut self, lookups: usize) {
        self.lookups += lookups;
        if let (SetRef::Packed(bytes), None) = (self.set, &self.indexed)
            && let set = Packed::new(bytes)
            && !set.is_integers()
            && Starts::pays(set.len(), self.lookups)
        {
            self.indexed = Some((set, set.starts(0)));
        }
    }

    #[inline]
    pub fn contains(&self, member: Element) -> bool {
        match &self.indexed {
            Some((set, starts)) => set.find_through(starts, member).is_ok(),
            None => self.set.contains(member),
        }
    }

    /// As [`SetRef::find_all`].
    #[inline]
    pub fn find_all(&mut self, members: &[Element]) -> u64 {
        self.prepare_for(members.len());
        match &self.indexed {
            Some((set, starts)) => set.find_all_through(starts, members),
            None => self.set.find_all(members),
        }
    }
}
