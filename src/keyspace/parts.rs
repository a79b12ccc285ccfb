//! One shard's part of each database.

use std::ops::{Index, IndexMut};

use super::db::Db;

/// The first database lies in the shard itself. In allocations of their own, those of all shards
/// would be aligned alike, and would compete for the same few places in the processor's cache. The
/// others take room only once they have been used.
#[derive(Default)]
pub struct Parts {
    first: Db,
    others: Vec<Option<Box<Db>>>,
}

impl Parts {
    /// No database from this one on has been used.
    pub fn end(&self) -> usize {
        1 + self.others.len()
    }

    #[inline(always)]
    pub fn get(&self, db: usize) -> Option<&Db> {
        match db.checked_sub(1) {
            None => Some(&self.first),
            Some(other) => self.others.get(other)?.as_deref(),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, db: usize) -> Option<&mut Db> {
        match db.checked_sub(1) {
            None => Some(&mut self.first),
            Some(other) => self.others.get_mut(other)?.as_deref_mut(),
        }
    }

    #[inline(always)]
    pub fn get_or_add(&mut self, db: usize) -> &mut Db {
        if self.get(db).is_none() {
            self.add(db);
        }
        &mut self[db]
    }

    #[cold]
    fn add(&mut self, db: usize) {
        self.others.resize_with(self.others.len().max(db), || None);
        self.others[db - 1] = Some(Box::default());
    }

    /// Those that have been used, with their databases' numbers.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Db)> {
        (0..self.end()).filter_map(|db| Some((db, self.get(db)?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Db> {
        let others = self.others.iter_mut().filter_map(Option::as_deref_mut);
        std::iter::once(&mut self.first).chain(others)
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        let from_a = std::mem::take(self.get_or_add(a));
        self[a] = std::mem::replace(self.get_or_add(b), from_a);
    }
}

impl Index<usize> for Parts {
    type Output = Db;

    #[inline(always)]
    fn index(&self, db: usize) -> &Db {
        self.get(db).expect("the database has been used")
    }
}

impl IndexMut<usize> for Parts {
    #[inline(always)]
    fn index_mut(&mut self, db: usize) -> &mut Db {
        self.get_mut(db).expect("the database has been used")
    }
}
