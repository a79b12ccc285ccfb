//! Strings, which are also bitmaps. However one is stored, it reads as Redis's bytes and length.

mod algebra;
mod bits;
mod combine;
mod field;
pub mod hyperloglog;
pub mod kernels;
mod lcs;
mod page;
mod paged;
mod rdb;
mod reading;
#[cfg(test)]
mod tests;
mod votes;
mod writing;

pub use algebra::{BitOp, Sources};
pub use field::{Field, Overflow};
pub use lcs::{Lcs, MAX_LCS_CELLS};

use super::{Form, View};
use paged::Paged;

pub type Str = Form<Paged>;
pub type StrRef<'a> = View<'a, Paged>;
