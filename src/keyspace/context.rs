//! What a client brings to the keyspace, and what its transaction leaves to be done.

use tokio::sync::OwnedSemaphorePermit;

use super::event::{ChangedKey, Notice};
use super::usage::UsagePolicy;
use crate::config::{EventClasses, Packing};
use crate::journal::{Effects, Journal, Mark};
use crate::memory::{Scratch, SharedBytes};

/// What becomes of a key that is past its deadline.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Expired {
    #[default]
    Deleted,
    /// Readers do not see it, but deleting it is up to the primary, or has to wait for a pause.
    Hidden,
    /// It counts as alive. A log or a primary says itself when a key expired.
    Kept,
}

#[derive(Default)]
pub struct ClientSettings {
    pub client_id: u64,
    pub db_index: usize,
    /// The one clock of the transaction, in milliseconds since the Unix epoch.
    pub now: i64,
    pub expired: Expired,
    pub usage_policy: UsagePolicy,
    /// Whether its reads leave keys' usage alone.
    pub no_touch: bool,
    pub event_classes: EventClasses,
    pub packing: Packing,
    /// Whether its heavy commands start at once. A log or a primary sends only one at a time.
    pub skips_lanes: bool,
}

/// How many keys reads have found, and not found.
#[derive(Default)]
pub struct Lookups {
    pub hits: usize,
    pub misses: usize,
}

#[derive(Default)]
pub struct PendingEffects {
    /// Those that the statistics do not have yet.
    pub lookups: Lookups,
    /// How many more of its reads take their shard for themselves without trying to share it.
    pub(super) exclusive_reads: u8,
    pub notices: Vec<Notice>,
    pub changed_keys: Vec<ChangedKey>,
    /// How many times the client has changed a key.
    pub writes: u64,
    mark: Mark,
    /// Whether it has written since that was read.
    pub(super) is_past_mark: bool,
    /// What its latest heavy read took, which is not counted against `maxmemory`.
    pub scratch: Scratch,
    /// A place among the heavy commands, which it has waited for.
    pub permit: Option<OwnedSemaphorePermit>,
    pub(super) effects: Effects,
    /// Keys with waiters that it has changed.
    pub(super) signalled: Vec<(usize, Vec<u8>)>,
    /// Where a value that lies beside its key is changed.
    pub(super) workspace: SharedBytes,
}

impl PendingEffects {
    /// A point in the journal that is not before the end of its latest write.
    #[inline]
    pub fn mark(&mut self, journal: &Journal) -> Mark {
        if std::mem::take(&mut self.is_past_mark) {
            self.mark = journal.mark();
        }
        self.mark
    }
}

#[derive(Default)]
pub struct KeyContext {
    pub settings: ClientSettings,
    pub pending: PendingEffects,
}
