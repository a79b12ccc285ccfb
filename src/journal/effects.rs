//! What one transaction did, as commands that repeat it at any later time.

use super::record;
use crate::resp::encode_command;

/// A larger buffer is freed after use instead of kept for the next transaction.
const KEPT_CAPACITY: usize = 1024;

/// What a reader has to know of some commands without parsing them.
#[derive(Clone, Copy, Default)]
pub(super) struct Outline {
    count: usize,
    first_db: usize,
    last_db: usize,
}

#[derive(Clone, Default)]
struct CommandBuffer {
    bytes: Vec<u8>,
    outline: Outline,
}

#[derive(Clone, Copy)]
pub(super) struct Commands<'a> {
    pub bytes: &'a [u8],
    pub outline: Outline,
}

/// One transaction, as each reader of the journal gets it.
pub(super) struct Transaction<'a> {
    /// Unless there is no log, or it changes no data.
    pub for_log: Option<Commands<'a>>,
    pub for_replicas: Commands<'a>,
    /// Whether any kind of replica can follow those.
    pub is_portable: bool,
}

impl Transaction<'_> {
    #[inline]
    pub fn record_len(&self) -> Option<u64> {
        self.for_log
            .map(|commands| (record::HEADER + commands.bytes.len()) as u64)
    }
}

fn select(out: &mut Vec<u8>, db: usize) {
    encode_command(out, ["SELECT", itoa::Buffer::new().format(db)]);
}

impl CommandBuffer {
    #[inline]
    fn push<T: AsRef<[u8]>>(&mut self, db: usize, words: impl ExactSizeIterator<Item = T>) {
        let outline = &mut self.outline;
        if outline.count == 0 {
            outline.first_db = db;
        } else if db != outline.last_db {
            select(&mut self.bytes, db);
        }
        encode_command(&mut self.bytes, words);
        outline.last_db = db;
        outline.count += 1;
    }

    #[inline]
    fn commands(&self) -> Commands<'_> {
        Commands {
            bytes: &self.bytes,
            outline: self.outline,
        }
    }
}

impl Commands<'_> {
    #[inline]
    pub fn record(&self, log: &mut Vec<u8>) {
        record::append(log, self.outline.first_db, self.bytes);
    }

    /// Hands `sink` the transaction, for a reader that is in database `selected`.
    #[inline]
    pub fn emit(&self, selected: &mut Option<usize>, mut sink: impl FnMut(&[u8])) {
        let Outline {
            count,
            first_db,
            last_db,
        } = self.outline;
        if selected.replace(last_db) != Some(first_db) {
            let mut bytes = Vec::new();
            select(&mut bytes, first_db);
            sink(&bytes);
        }
        if count == 1 {
            return sink(self.bytes);
        }
        sink(b"*1\r\n$5\r\nMULTI\r\n");
        sink(self.bytes);
        sink(b"*1\r\n$4\r\nEXEC\r\n");
    }
}

#[derive(Default)]
pub struct Effects {
    /// For the log, and for replicas that are all Tallybit.
    native: CommandBuffer,
    /// For any Redis or Valkey, from the first command that it would not know.
    portable: Option<CommandBuffer>,
    /// Whether there is such a command, and no portable form was made of it.
    is_native_only: bool,
    messages: usize,
}

impl Effects {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.native.outline.count == 0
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

    /// Whether the log and the replicas get the same commands.
    #[inline]
    pub(super) fn has_one_form(&self) -> bool {
        self.portable.is_none()
    }

    #[inline]
    pub(super) fn transaction(&self, has_log: bool) -> Transaction<'_> {
        let changes_data = self.native.outline.count > self.messages;
        let for_replicas = match &self.portable {
            Some(portable) if !self.is_native_only => portable,
            _ => &self.native,
        };
        Transaction {
            for_log: (has_log && changes_data).then(|| self.native.commands()),
            for_replicas: for_replicas.commands(),
            is_portable: !self.is_native_only,
        }
    }

    pub(super) fn clear(&mut self) {
        self.native.bytes.clear();
        self.native.bytes.shrink_to(KEPT_CAPACITY);
        self.native.outline.count = 0;
        self.portable = None;
        self.is_native_only = false;
        self.messages = 0;
    }
}
