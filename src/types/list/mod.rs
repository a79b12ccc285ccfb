//! Lists. A short one is one chunk of packed elements, and a long one is a queue of chunks.

mod chunk;
mod chunked;
mod forms;
mod rdb;
#[cfg(test)]
mod tests;
mod widths;

pub use forms::{List, ListRef, Side};
