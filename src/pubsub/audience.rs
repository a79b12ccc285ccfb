//! The clients that listen to one thing.

use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::clients::ClientHandle;

/// By their ids. A channel often has only one, which then takes no allocation.
#[derive(Default)]
pub struct Audience(SmallVec<[Arc<ClientHandle>; 2]>);

impl Audience {
    fn search(&self, client: &ClientHandle) -> Result<usize, usize> {
        self.0.binary_search_by_key(&client.id, |other| other.id)
    }

    pub fn add(&mut self, client: &Arc<ClientHandle>) {
        if let Err(index) = self.search(client) {
            self.0.insert(index, client.clone());
        }
    }

    pub fn remove(&mut self, client: &ClientHandle) {
        if let Ok(index) = self.search(client) {
            self.0.remove(index);
        }
    }

    pub fn clients(&self) -> &[Arc<ClientHandle>] {
        &self.0
    }

    /// `limit` is the hard limit on a client's output.
    pub fn deliver(&self, message: &Bytes, limit: usize) {
        for client in &self.0 {
            client.deliver(message, limit);
        }
    }
}
