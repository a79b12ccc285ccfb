//! Taking random members out of a set.

use super::forms::{Set, can_list, integers_of};
use super::packed;
use crate::config::Packing;
use crate::types::{Element, Elements};

/// Redis makes a new set of the members that stay, once this many go for each of them.
const GONE_FOR_EACH_KEPT: usize = 5;

impl Set {
    /// Removes and returns `count` members, which it has, each as likely as the next.
    pub fn pop(&mut self, count: usize, packing: Packing) -> Elements {
        let set = self.view();
        let is_much = count * 3 >= set.len() || set.is_listed();
        if count > 1 && is_much {
            return self.pop_in_one_pass(count, packing);
        }
        let mut popped = Elements::default();
        for _ in 0..count {
            let member = self.view().random().expect("it has so many members");
            self.remove(popped.push(member));
        }
        popped
    }

    fn pop_in_one_pass(&mut self, count: usize, packing: Packing) -> Elements {
        let set = self.view();
        let mut gone = Vec::with_capacity(count);
        let mut kept = Vec::with_capacity(set.len() - count);
        let mut rng = fastrand::Rng::new();
        for (member, unseen) in set.iter().zip((1..=set.len()).rev()) {
            if rng.usize(..unseen) < count - gone.len() {
                gone.push(member);
            } else {
                kept.push(member);
            }
        }
        if !kept.is_empty() {
            rng.shuffle(&mut gone);
        }
        let popped = gone.into_iter().collect();
        *self = self.with_only(&kept, count, packing);
        popped
    }

    /// A set of some of its members, in their order, after so many others have gone.
    fn with_only(&self, kept: &[Element], gone: usize, packing: Packing) -> Self {
        let fit = || {
            kept.iter()
                .all(|&member| can_list(kept.len(), member, packing))
        };
        let set = self.view();
        if set.is_hashtable() && !(gone >= kept.len() * GONE_FOR_EACH_KEPT && fit()) {
            Self::outgrown(kept, packing)
        } else if set.is_hashtable() || set.is_listed() {
            Self::Packed(packed::listed(kept.iter().copied()))
        } else {
            let integers = integers_of(kept).expect("any other set has only integers");
            Self::Packed(packed::of_integers(&integers))
        }
    }
}
