//! Sets. A large one keeps its integers, its UUIDs and its other text apart, each in its own way.

mod algebra;
mod builder;
mod chunk;
mod finder;
mod forms;
mod id_algebra;
mod ids;
mod lookups;
mod members;
mod packed;
mod popping;
mod rdb;
mod spread;
#[cfg(test)]
mod tests;
mod thin;

pub use algebra::{Combined, count_intersection, difference, intersection, soon_shares, union};
pub use finder::Finder;
pub use forms::{Set, SetRef};
