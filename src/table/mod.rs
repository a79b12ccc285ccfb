//! The containers that keys and large values are made of. All of them clone in constant time, and
//! grow a small piece at a time. Beside them are two tables of hashes that last for one command.

mod bucket;
mod dict;
mod directory;
mod expiring;
mod hash;
mod linear;
mod node_index;
mod record;
mod scratch_index;
mod seen;
mod sorted_map;
#[cfg(test)]
mod tests;

pub use dict::{Dict, Place, Probe};
pub use directory::Directory;
pub use hash::{Hash, Key};
pub use node_index::{HashTest, Listed, NodeIndex};

pub use record::{NewPayload, Outside, Payload, Stored, fits_inline};
pub use scratch_index::{BATCH, ScratchBuilder, ScratchIndex, Vacancy};
pub use seen::{Seen, has_repeats};
pub use sorted_map::SortedMap;
