//! Hashes. A small one is packed in the order of insertion, and a large one is a table. In either,
//! a field may have a deadline.

mod forms;
mod names;
mod packed;
mod rdb;
#[cfg(test)]
mod tests;

pub use forms::{Hash, HashRef};
pub use packed::Field;
