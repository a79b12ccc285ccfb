//! `rename-command` in the replication stream. A Redis replica with the same renames knows the
//! commands by no other names.

use crate::resp::{Limits, Requests, encode_command};

#[derive(Default)]
pub struct Renames(pub Vec<(String, String)>);

impl Renames {
    /// Whole commands under their new names, or `None` if they have none.
    #[inline]
    pub fn apply(&self, commands: &[u8]) -> Option<Vec<u8>> {
        if self.0.is_empty() {
            None
        } else {
            self.rewrite(commands)
        }
    }

    fn new_name(&self, name: &[u8]) -> Option<&[u8]> {
        let mut current = None;
        for (from, to) in &self.0 {
            if from
                .as_bytes()
                .eq_ignore_ascii_case(current.unwrap_or(name))
                && !to.is_empty()
            {
                current = Some(to.as_bytes());
            }
        }
        current
    }

    fn rewrite(&self, commands: &[u8]) -> Option<Vec<u8>> {
        let mut requests = Requests::default();
        requests.buffer().extend_from_slice(commands);
        let mut renamed = Vec::new();
        let mut has_changed = false;
        while requests.parse(Limits::TRUSTED) == Ok(true) {
            let request = requests.next_words();
            let mut words: Vec<_> = request.args().collect();
            if let Some(name) = self.new_name(words[0]) {
                words[0] = name;
                has_changed = true;
            }
            encode_command(&mut renamed, words);
            drop(request);
            requests.take(1);
        }
        has_changed.then_some(renamed)
    }
}
