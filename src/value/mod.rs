//! The values that keys hold. Nothing here knows of RESP, locks or tokio.
//!
//! Cloning a value takes constant time: clones share their storage, and a writer copies only the
//! page or block that it changes. `COPY`, snapshots and heavy reads all rest on that.

pub mod string;
pub mod zset;

use triomphe::Arc;

pub use string::Str;
pub use zset::SortedSet;

/// Freeing this many allocations takes about as long as handing the job to another thread.
const SLOW_TO_FREE: usize = 64;

#[derive(Clone)]
pub enum Value {
    String(Str),
    SortedSet(Arc<SortedSet>),
}

const _: () = assert!(size_of::<Value>() <= 16);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
pub struct WrongType;

impl Value {
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::SortedSet(_) => "zset",
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::String(string) => string.heap_bytes(),
            Self::SortedSet(set) => set.heap_bytes(),
        }
    }

    #[inline]
    pub fn is_slow_to_free(&self) -> bool {
        match self {
            Self::String(string) => string.heap_bytes() > SLOW_TO_FREE * string::PAGE_BYTES,
            Self::SortedSet(set) => set.len() > SLOW_TO_FREE * zset::BLOCK_ENTRIES,
        }
    }
}

/// One of the two types of value.
pub trait Kind: Default + Into<Value> {
    fn of(value: &Value) -> Result<&Self, WrongType>;

    fn of_mut(value: &mut Value) -> Result<&mut Self, WrongType>;

    /// Whether a key that holds this has ceased to exist.
    fn is_void(&self) -> bool;
}

impl Kind for Str {
    #[inline]
    fn of(value: &Value) -> Result<&Self, WrongType> {
        if let Value::String(string) = value {
            Ok(string)
        } else {
            Err(WrongType)
        }
    }

    #[inline]
    fn of_mut(value: &mut Value) -> Result<&mut Self, WrongType> {
        if let Value::String(string) = value {
            Ok(string)
        } else {
            Err(WrongType)
        }
    }

    fn is_void(&self) -> bool {
        false
    }
}

impl Kind for SortedSet {
    #[inline]
    fn of(value: &Value) -> Result<&Self, WrongType> {
        if let Value::SortedSet(set) = value {
            Ok(set)
        } else {
            Err(WrongType)
        }
    }

    #[inline]
    fn of_mut(value: &mut Value) -> Result<&mut Self, WrongType> {
        if let Value::SortedSet(set) = value {
            Ok(Arc::make_mut(set))
        } else {
            Err(WrongType)
        }
    }

    fn is_void(&self) -> bool {
        self.len() == 0
    }
}

impl From<Str> for Value {
    fn from(string: Str) -> Self {
        Self::String(string)
    }
}

impl From<SortedSet> for Value {
    fn from(set: SortedSet) -> Self {
        Self::SortedSet(Arc::new(set))
    }
}
