//! Removing entries, with regard to the groups that still refer to them.

use super::{Log, StreamId};

#[derive(Clone, Copy)]
pub enum Threshold {
    Length(usize),
    LeastId(StreamId),
}

/// What becomes of an entry that some group has pending, or has yet to read.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum References {
    /// It is removed, and stays pending.
    #[default]
    Keep,
    /// It is removed, and is pending no more.
    Delete,
    /// It stays.
    Respect,
}

#[derive(Clone, Copy)]
pub struct Trim {
    pub threshold: Threshold,
    pub references: References,
    /// Whether it may stop at the edge of a node.
    pub is_approximate: bool,
    /// It stops before a node that would take it past so many.
    pub limit: usize,
}

impl Log {
    /// Deals with the groups' references to an entry, and says whether it may be removed.
    pub fn release(&mut self, id: StreamId, references: References) -> bool {
        match references {
            References::Keep => true,
            References::Delete => {
                self.groups
                    .values_mut()
                    .for_each(|group| _ = group.acknowledge(id));
                true
            }
            References::Respect => self
                .groups
                .values()
                .all(|group| group.last_id >= id && group.pending().get(&id).is_none()),
        }
    }

    /// Whether no entry after this id would be released.
    fn keeps_all_after(&self, id: StreamId, references: References) -> bool {
        references == References::Respect && self.groups.values().any(|group| group.last_id <= id)
    }

    /// Returns how many entries it removed, and an id that is the last of them or just follows it.
    pub fn trim(&mut self, trim: Trim) -> (usize, StreamId) {
        let before = self.entries.len();
        let mut reached = StreamId::MIN;
        let mut next = Some(StreamId::MIN);
        while let Some((base, node)) = next.and_then(|next| self.entries.nodes.from(&next).next()) {
            let base = *base;
            let len = self.entries.len();
            let is_surplus = |left: usize, id: StreamId| match trim.threshold {
                Threshold::Length(most) => left > most,
                Threshold::LeastId(least) => id < least,
            };
            let live = node.live as usize;
            let is_all_surplus = is_surplus(len - live + 1, node.last);
            let removes_nodes = trim.references == References::Keep;
            if before - len + live > trim.limit
                || (removes_nodes && trim.is_approximate && !is_all_surplus)
            {
                break;
            }
            let goes_on = is_all_surplus && !self.keeps_all_after(node.last, trim.references);
            next = if goes_on { base.next() } else { None };
            if removes_nodes && is_all_surplus {
                reached = node.last;
                self.entries.remove_node(base);
                continue;
            }
            let node = node.clone();
            let mut positions = Vec::new();
            for entry in node.entries(base) {
                if !is_surplus(len - positions.len(), entry.id) {
                    break;
                } else if self.release(entry.id, trim.references) {
                    positions.push(entry.position);
                    reached = entry.id;
                }
            }
            drop(node);
            self.entries.remove_from_node(base, &positions);
        }
        if self.entries.len() < before {
            self.entries.find_first_id();
        }
        (before - self.entries.len(), reached)
    }
}
