//! Streams: entries in the order of their ids, consumer groups, and producers' recent messages.

mod entries;
mod group;
mod id;
mod node;
mod producers;
mod rdb;
mod trimming;

use triomphe::Arc;

pub use entries::Entries;
pub use group::{Consumer, Group, Pending};
pub use id::StreamId;
pub use node::Entry;
pub use producers::{Producers, content_id};
pub use trimming::{References, Threshold, Trim};

use super::{Form, View};
use crate::config::Packing;
use crate::table::SortedMap;

/// Of a group, a consumer, a producer or a message.
pub type Name = Arc<[u8]>;

#[derive(Clone, Default)]
pub struct Log {
    pub entries: Entries,
    pub groups: SortedMap<Name, Group>,
    pub producers: Producers,
}

/// Only a stream that is not stored yet is packed, and it is empty.
pub type Stream = Form<Log>;
pub type StreamRef<'a> = View<'a, Log>;

impl<'a> StreamRef<'a> {
    #[inline]
    pub fn log(self) -> &'a Log {
        static EMPTY: std::sync::LazyLock<Log> = std::sync::LazyLock::new(Log::default);
        match self {
            Self::Large(log) => log,
            Self::Packed(_) => &EMPTY,
        }
    }
}

impl Stream {
    #[inline]
    pub fn log_mut(&mut self, packing: Packing) -> &mut Log {
        if let Self::Packed(_) = self {
            *self = Self::large(Log {
                producers: Producers::new(packing),
                ..Log::default()
            });
        }
        match self {
            Self::Large(log) => Arc::make_mut(log),
            Self::Packed(_) => unreachable!("it has just been unpacked"),
        }
    }
}
