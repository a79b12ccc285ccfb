//! Sorted sets. They speak in ranks: every kind of range first becomes a range of ranks.

mod algebra;
#[cfg(test)]
mod algebra_tests;
mod block;
mod block_edit;
mod block_search;
mod entry;
mod gathered;
pub mod geo;
mod id_totals;
mod indexed;
mod places;
mod probe;
mod range;
mod rdb;
mod set;
mod skiplist;
mod sorting;
mod source;
#[cfg(test)]
mod tests;
mod top;
mod totals;
mod upserts;

pub use algebra::{
    Aggregate, Weighted, count_intersection, difference, intersection, top_of_intersection,
    top_of_union, union,
};
pub use entry::{Cut, Entry, LexCut, Member, MemberText, ScoreCut, Sought};
pub use gathered::Gathered;
pub use probe::{EndProbe, MemberProbe, RangeProbe, SHORT_RANGE};
pub use range::{End, Entries};
pub use set::{SortedSet, SortedSetRef};
pub use skiplist::Descent;
pub use sorting::sort_entries;
pub use source::{Source, count_one_by_one};
pub use top::Top;
pub use upserts::Upserts;
