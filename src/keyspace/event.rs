//! What keyspace notifications say.

/// The letter of its class in `notify-keyspace-events`, and its name.
#[derive(Clone, Copy)]
pub struct Event(pub u8, pub &'static str);

impl Event {
    /// Of no class, so never published.
    pub const SILENT: Self = Self(0, "");
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const EXPIRED: Self = Self(b'x', "expired");
    pub const EVICTED: Self = Self(b'e', "evicted");
    pub const NEW: Self = Self(b'n', "new");
    pub const MISS: Self = Self(b'm', "keymiss");
    pub const OVERWRITTEN: Self = Self(b'o', "overwritten");
    pub const TYPE_CHANGED: Self = Self(b'c', "type_changed");

    pub const fn generic(name: &'static str) -> Self {
        Self(b'g', name)
    }

    pub const fn string(name: &'static str) -> Self {
        Self(b'$', name)
    }

    pub const fn zset(name: &'static str) -> Self {
        Self(b'z', name)
    }

    pub const fn set(name: &'static str) -> Self {
        Self(b's', name)
    }

    pub const fn hash(name: &'static str) -> Self {
        Self(b'h', name)
    }

    pub const fn list(name: &'static str) -> Self {
        Self(b'l', name)
    }

    pub const fn stream(name: &'static str) -> Self {
        Self(b't', name)
    }
}

/// An event that waits to be published.
pub struct Notice {
    pub name: &'static str,
    pub db: usize,
    pub key: Vec<u8>,
}

/// A change that clients with caches have to be told of.
pub struct ChangedKey {
    pub name: Vec<u8>,
    /// The client that made it, unless the key expired or was evicted.
    pub writer: Option<u64>,
}
