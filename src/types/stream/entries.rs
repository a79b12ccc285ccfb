//! A stream's entries, and what it remembers of those that are gone.

use std::ops::RangeInclusive;

use super::StreamId;
use super::node::{Entry, Node};
use crate::config::Packing;
use crate::table::SortedMap;
use crate::types::Element;

#[derive(Clone, Default)]
pub struct Entries {
    /// By an id that is not after any of the node's own. Each has an entry that is not deleted.
    pub(super) nodes: SortedMap<StreamId, Node>,
    len: usize,
    node_bytes: usize,
    /// That of the first entry, or zero.
    first_id: StreamId,
    /// No later entry may have an id up to this one.
    pub last_id: StreamId,
    /// The highest that was deleted other than by trimming.
    pub max_deleted_id: StreamId,
    /// How many there have ever been.
    pub added: u64,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn nodes(&self) -> usize {
        self.nodes.len()
    }

    pub fn first_id(&self) -> StreamId {
        self.first_id
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.node_bytes + self.nodes.heap_bytes()
    }

    /// Adds an entry whose id is past `last_id`.
    #[inline]
    pub fn push(&mut self, id: StreamId, fields: &[[Element; 2]], packing: Packing) {
        let text_len: usize = fields
            .as_flattened()
            .iter()
            .map(|element| element.text_len())
            .sum();
        let has_room = |node: &Node| {
            id > node.last
                && node.listpack_bytes + text_len < packing.stream_node_bytes
                && ((node.live + node.deleted) as usize) < packing.stream_node_entries
        };
        if !self.nodes.last().is_some_and(|(_, node)| has_room(node)) {
            let node = Node::new(fields.iter().map(|&[name, _]| name));
            self.node_bytes += node.heap_bytes();
            self.nodes.insert(id, node);
        }
        let (&base, node) = self.nodes.last_mut().expect("a node has been started");
        self.node_bytes -= node.heap_bytes();
        node.push(base, id, fields);
        self.node_bytes += node.heap_bytes();
        if self.len == 0 {
            self.first_id = id;
        }
        self.len += 1;
        self.added = self.added.wrapping_add(1);
        self.last_id = id;
    }

    /// Adds a node whose first entry has the id `base`, which is past `last_id`.
    pub(super) fn push_node(&mut self, base: StreamId, node: Node) {
        if self.len == 0 {
            self.first_id = base;
        }
        self.len += node.live as usize;
        self.added += u64::from(node.live);
        self.last_id = node.last;
        self.node_bytes += node.heap_bytes();
        self.nodes.insert(base, node);
    }

    /// The id of the node that would have this entry.
    fn base_of(&self, id: StreamId) -> StreamId {
        self.nodes
            .down_from(&id)
            .next()
            .map_or(id, |&(base, _)| base)
    }

    #[inline]
    pub fn range(&self, ids: RangeInclusive<StreamId>) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        let nodes = self
            .nodes
            .from(&self.base_of(start))
            .filter(move |(_, node)| node.last >= start);
        nodes
            .flat_map(|(base, node)| {
                node.prefetch();
                node.entries(*base)
            })
            .skip_while(move |entry| entry.id < start)
            .take_while(move |entry| entry.id <= end)
    }

    pub fn range_backwards(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = ids.into_inner();
        self.nodes
            .down_from(&end)
            .flat_map(move |(base, node)| node.entries_down_from(*base, end))
            .take_while(move |entry| entry.id >= start)
    }

    pub fn after(&self, id: StreamId) -> impl Iterator<Item = Entry<'_>> {
        id.next()
            .filter(|_| id < self.last_id)
            .into_iter()
            .flat_map(|start| self.range(start..=StreamId::MAX))
    }

    pub fn get(&self, id: StreamId) -> Option<Entry<'_>> {
        let (base, node) = self.nodes.down_from(&id).next()?;
        node.get(*base, id)
    }

    pub fn last(&self) -> Option<Entry<'_>> {
        let (base, node) = self.nodes.last()?;
        node.entries_down_from(*base, StreamId::MAX).next()
    }

    /// At most how many entries lie in a range, going by whole nodes. It counts no further than `limit`.
    pub fn most_in(&self, ids: RangeInclusive<StreamId>, limit: usize) -> usize {
        let mut count = 0;
        for (base, node) in self.nodes.from(&self.base_of(*ids.start())) {
            if base > ids.end() || count >= limit {
                break;
            }
            count += node.live as usize;
        }
        count.min(limit)
    }

    pub fn delete(&mut self, id: StreamId) -> bool {
        let Some(position) = self.get(id).map(|entry| entry.position) else {
            return false;
        };
        self.remove_from_node(self.base_of(id), &[position]);
        self.max_deleted_id = self.max_deleted_id.max(id);
        if id == self.first_id {
            self.find_first_id();
        }
        true
    }

    pub(super) fn remove_from_node(&mut self, base: StreamId, positions: &[usize]) {
        let node = self.nodes.get_mut(&base).expect("the entries are in it");
        if positions.len() == node.live as usize {
            return self.remove_node(base);
        }
        self.node_bytes -= node.heap_bytes();
        positions
            .iter()
            .for_each(|&position| node.mark_deleted(position));
        self.node_bytes += node.heap_bytes();
        self.len -= positions.len();
    }

    pub(super) fn remove_node(&mut self, base: StreamId) {
        if let Some(node) = self.nodes.remove(&base) {
            self.len -= node.live as usize;
            self.node_bytes -= node.heap_bytes();
        }
    }

    pub(super) fn find_first_id(&mut self) {
        let first = self
            .nodes
            .first()
            .and_then(|(base, node)| node.entries(*base).next());
        self.first_id = first.map_or(StreamId::MIN, |entry| entry.id);
    }

    /// Whether an entry from `id` on may have been deleted.
    pub(super) fn has_gaps_from(&self, id: StreamId) -> bool {
        self.len > 0 && self.max_deleted_id != StreamId::MIN && id <= self.max_deleted_id
    }

    /// How many entries there have ever been up to `id`, where that can be told without counting.
    pub(super) fn added_up_to(&self, id: StreamId) -> Option<u64> {
        if self.added == 0 || (self.len == 0 && id <= self.last_id) {
            return Some(self.added);
        }
        if id > self.last_id || (id != StreamId::MIN && id < self.max_deleted_id) {
            return None;
        }
        if id == self.last_id {
            return Some(self.added);
        }
        let has_no_gaps =
            self.max_deleted_id == StreamId::MIN || self.max_deleted_id < self.first_id;
        let trimmed = self.added.wrapping_sub(self.len as u64);
        (has_no_gaps && id <= self.first_id)
            .then_some(trimmed.wrapping_add(u64::from(id == self.first_id)))
    }
}
