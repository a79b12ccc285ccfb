//! What names a point in a replication stream.

/// Two servers with the same id and offset have the same data.
#[derive(Clone)]
pub struct History {
    pub id: String,
    pub offset: u64,
    /// The id before the latest promotion, and the offset up to which it held.
    pub previous: Option<(String, u64)>,
}

/// Forty hexadecimal digits, like Redis's ids of runs and histories.
pub fn random_id() -> String {
    use std::hash::{BuildHasher, RandomState};
    (0..5)
        .map(|word| format!("{:08x}", RandomState::new().hash_one(word) as u32))
        .collect()
}

impl Default for History {
    fn default() -> Self {
        Self {
            id: random_id(),
            offset: 0,
            previous: None,
        }
    }
}

impl History {
    pub(super) fn includes(&self, id: &[u8], offset: u64) -> bool {
        let before = |(previous, end): &(String, u64)| previous.as_bytes() == id && offset <= *end;
        self.id.as_bytes() == id || self.previous.as_ref().is_some_and(before)
    }

    pub(super) fn rename(&mut self, id: String) {
        self.previous = Some((std::mem::replace(&mut self.id, id), self.offset));
    }
}
