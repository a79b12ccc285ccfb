//! What one transaction did, as commands that repeat it on any server at any later time.

use crate::resp::encode_command;
use crate::text::DoubleText;
use crate::value::string::{PAGE_BITS, PAGE_BYTES, StrView};
use crate::value::{SortedSet, Str, Value};

/// A bit set through `BITFIELD` takes about this many bytes of command.
const BYTES_PER_SET_BIT: usize = 40;
const MEMBERS_PER_COMMAND: usize = 512;
/// A larger buffer is freed after use instead of kept for the next transaction.
const KEPT_CAPACITY: usize = 1024;

#[derive(Default)]
pub struct Effects {
    bytes: Vec<u8>,
    commands: usize,
    messages: usize,
    first_db: usize,
    last_db: usize,
}

fn select(out: &mut Vec<u8>, db: usize) {
    encode_command(out, ["SELECT", itoa::Buffer::new().format(db)]);
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.commands == 0
    }

    pub(super) fn changes_data(&self) -> bool {
        self.commands > self.messages
    }

    #[inline]
    pub fn command<T: AsRef<[u8]>>(
        &mut self,
        db: usize,
        words: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) {
        if self.commands == 0 {
            self.first_db = db;
        } else if db != self.last_db {
            select(&mut self.bytes, db);
        }
        encode_command(&mut self.bytes, words);
        (self.last_db, self.commands) = (db, self.commands + 1);
    }

    /// A `PUBLISH`, which replicas need and the log does not.
    pub fn message<'a>(&mut self, db: usize, words: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.command(db, words);
        self.messages += 1;
    }

    pub fn deadline(&mut self, db: usize, key: &[u8], deadline: i64) {
        self.command(
            db,
            [
                b"PEXPIREAT",
                key,
                itoa::Buffer::new().format(deadline).as_bytes(),
            ],
        );
    }

    /// Replaces a key with a value, for results that a replica might not be able to compute.
    pub fn replace(&mut self, db: usize, key: &[u8], value: Option<&Value>) {
        match value {
            Some(Value::String(string)) => self.string(db, key, string),
            Some(Value::SortedSet(set)) => self.sorted_set(db, key, set),
            None => self.command(db, [b"DEL", key]),
        }
    }

    fn string(&mut self, db: usize, key: &[u8], string: &Str) {
        let paged = match string.view() {
            StrView::Flat(bytes) => return self.command(db, [b"SET", key, bytes]),
            StrView::Paged(paged) => paged,
        };
        let number = |number: usize| number.to_string().into_bytes();
        self.command(db, [b"DEL", key]);
        self.command(db, [b"SETRANGE", key, &number(paged.len() - 1), b"\0"]);
        for (index, page) in paged.pages(0) {
            if page.ones() * BYTES_PER_SET_BIT < PAGE_BYTES {
                let offsets: Vec<_> = page
                    .offsets(0)
                    .map(|offset| number(index * PAGE_BITS + offset))
                    .collect();
                let fields = offsets
                    .iter()
                    .flat_map(|offset| [&b"SET"[..], b"u1", offset, b"1"]);
                self.command(
                    db,
                    [b"BITFIELD", key]
                        .into_iter()
                        .chain(fields)
                        .collect::<Vec<_>>(),
                );
            } else {
                let bytes =
                    &mut [0; PAGE_BYTES][..PAGE_BYTES.min(paged.len() - index * PAGE_BYTES)];
                page.read(0, bytes);
                self.command(db, [b"SETRANGE", key, &number(index * PAGE_BYTES), bytes]);
            }
        }
    }

    fn sorted_set(&mut self, db: usize, key: &[u8], set: &SortedSet) {
        self.command(db, [b"DEL", key]);
        let mut entries = set.iter();
        while entries.len() > 0 {
            let pairs = entries.by_ref().take(MEMBERS_PER_COMMAND);
            let words = pairs
                .flat_map(|entry| [DoubleText::new(entry.score).to_vec(), entry.member.to_vec()]);
            self.command(
                db,
                [b"ZADD".to_vec(), key.to_vec()]
                    .into_iter()
                    .chain(words)
                    .collect::<Vec<_>>(),
            );
        }
    }

    /// Hands `sink` the transaction, for a reader that is in database `selected`.
    #[inline]
    pub(super) fn emit(&self, selected: &mut Option<usize>, mut sink: impl FnMut(&[u8])) {
        if selected.replace(self.last_db) != Some(self.first_db) {
            let mut bytes = Vec::new();
            select(&mut bytes, self.first_db);
            sink(&bytes);
        }
        if self.commands == 1 {
            return sink(&self.bytes);
        }
        sink(b"*1\r\n$5\r\nMULTI\r\n");
        sink(&self.bytes);
        sink(b"*1\r\n$4\r\nEXEC\r\n");
    }

    #[inline]
    pub(super) fn record(&self, log: &mut Vec<u8>) {
        super::record::append(log, self.first_db, &self.bytes);
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(KEPT_CAPACITY);
        (self.commands, self.messages) = (0, 0);
    }
}
