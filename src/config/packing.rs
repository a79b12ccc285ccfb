//! How large a collection may grow in its packed form.

use super::directives::Config;

/// In bytes, whatever the settings.
pub const LARGEST_LISTPACK: usize = 1 << 30;

/// Redis's `*-max-listpack-*` limits. Programs can see them in `OBJECT ENCODING`, and in the order of
/// a small hash or set.
#[derive(Clone, Copy)]
pub struct Packing {
    pub zset_entries: usize,
    pub zset_value: usize,
    pub hash_entries: usize,
    pub hash_value: usize,
    pub set_integers: usize,
    pub set_entries: usize,
    pub set_value: usize,
    /// Elements if positive, and from -1 down, 4 KB, 8 KB and so on up to 64 KB.
    pub list_size: i64,
    pub stream_node_entries: usize,
    pub stream_node_bytes: usize,
    /// What a new stream remembers of its producers' messages.
    pub idempotence_seconds: u32,
    pub idempotence_size: u32,
}

/// Zero stands for no limit but that of a listpack.
fn or_largest_node(limit: usize) -> usize {
    if limit == 0 {
        LARGEST_LISTPACK
    } else {
        limit.min(LARGEST_LISTPACK)
    }
}

impl Packing {
    pub fn of(config: &Config) -> Self {
        Self {
            zset_entries: config.zset_max_listpack_entries as usize,
            zset_value: config.zset_max_listpack_value.0,
            hash_entries: config.hash_max_listpack_entries as usize,
            hash_value: config.hash_max_listpack_value.0.min(LARGEST_LISTPACK),
            set_integers: config.set_max_intset_entries as usize,
            set_entries: config.set_max_listpack_entries as usize,
            set_value: config.set_max_listpack_value.0,
            list_size: config.list_max_listpack_size,
            stream_node_entries: or_largest_node(config.stream_node_max_entries as usize),
            stream_node_bytes: or_largest_node(config.stream_node_max_bytes.0),
            idempotence_seconds: config.stream_idmp_duration,
            idempotence_size: config.stream_idmp_maxsize,
        }
    }
}

impl Default for Packing {
    fn default() -> Self {
        static DEFAULT: std::sync::LazyLock<Packing> =
            std::sync::LazyLock::new(|| Packing::of(&Config::with_defaults()));
        *DEFAULT
    }
}
