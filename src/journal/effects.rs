//! What one transaction did, as commands that repeat it at any later time.

use crate::resp::encode_command;

/// A larger buffer is freed after use instead of kept for the next transaction.
const KEPT_CAPACITY: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Commands {
    bytes: Vec<u8>,
    count: usize,
    first_db: usize,
    last_db: usize,
}

fn select(out: &mut Vec<u8>, db: usize) {
    encode_command(out, ["SELECT", itoa::Buffer::new().format(db)]);
}

impl Commands {
    #[inline]
    fn push<T: AsRef<[u8]>>(&mut self, db: usize, words: impl ExactSizeIterator<Item = T>) {
        if self.count == 0 {
            self.first_db = db;
        } else if db != self.last_db {
            select(&mut self.bytes, db);
        }
        encode_command(&mut self.bytes, words);
        self.last_db = db;
        self.count += 1;
    }

    /// Hands `sink` the transaction, for a reader that is in database `selected`.
    #[inline]
    pub fn emit(&self, selected: &mut Option<usize>, mut sink: impl FnMut(&[u8])) {
        if selected.replace(self.last_db) != Some(self.first_db) {
            let mut bytes = Vec::new();
            select(&mut bytes, self.first_db);
            sink(&bytes);
        }
        if self.count == 1 {
            return sink(&self.bytes);
        }
        sink(b"*1\r\n$5\r\nMULTI\r\n");
        sink(&self.bytes);
        sink(b"*1\r\n$4\r\nEXEC\r\n");
    }
}

#[derive(Default)]
pub struct Effects {
    /// For the log, and for replicas that are all Tallybit.
    native: Commands,
    /// For any Redis or Valkey, from the first command that it would not know.
    portable: Option<Commands>,
    /// Whether there is such a command, and no portable form was made of it.
    is_native_only: bool,
    messages: usize,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.native.count == 0
    }

    pub(super) fn changes_data(&self) -> bool {
        self.native.count > self.messages
    }

    /// A command that every server knows.
    #[inline]
    pub fn command<T: AsRef<[u8]>>(
        &mut self,
        db: usize,
        words: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) {
        let Some(portable) = &mut self.portable else {
            return self.native.push(db, words.into_iter());
        };
        let words: Vec<T> = words.into_iter().collect();
        self.native.push(db, words.iter());
        portable.push(db, words.iter());
    }

    /// A command that only Tallybit is sure to know.
    pub fn native_command<'a>(
        &mut self,
        db: usize,
        words: impl ExactSizeIterator<Item = &'a [u8]>,
    ) {
        self.is_native_only = true;
        self.native.push(db, words);
    }

    /// The same, with commands that do its work on other servers, which `translate` emits.
    pub fn translated_command<'a>(
        &mut self,
        db: usize,
        words: impl ExactSizeIterator<Item = &'a [u8]>,
        translate: impl FnOnce(&mut dyn FnMut(&[&[u8]])),
    ) {
        let portable = self.portable.get_or_insert_with(|| self.native.clone());
        translate(&mut |words| portable.push(db, words.iter()));
        self.native.push(db, words);
    }

    /// A `PUBLISH`, which replicas need and the log does not.
    pub fn message<'a>(&mut self, db: usize, words: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.command(db, words);
        self.messages += 1;
    }

    /// The commands for the replication stream, and whether any server can follow them.
    #[inline]
    pub(super) fn for_replicas(&self) -> (&Commands, bool) {
        match &self.portable {
            Some(portable) if !self.is_native_only => (portable, true),
            _ => (&self.native, !self.is_native_only),
        }
    }

    #[inline]
    pub(super) fn record(&self, log: &mut Vec<u8>) {
        super::record::append(log, self.native.first_db, &self.native.bytes);
    }

    pub(super) fn clear(&mut self) {
        self.native.bytes.clear();
        self.native.bytes.shrink_to(KEPT_CAPACITY);
        self.native.count = 0;
        self.portable = None;
        self.is_native_only = false;
        self.messages = 0;
    }
}
