//! The values that keys hold. Nothing here knows of RESP, locks or tokio.
//!
//! Cloning a value takes constant time: clones share their storage, and a writer copies only the
//! page or block that it changes. `COPY`, snapshots and heavy reads all rest on that.

mod element;
mod offsets;
mod starts;
mod value;
mod value_type;
mod window;

pub mod hash;
pub mod list;
pub mod set;
pub mod stream;
pub mod string;
pub mod zset;

pub use element::{Element, Elements};
pub use value::WrongType;
pub use value_type::{Emit, ExpiredParts, Form, Insertion, ValueType, View, emit_in_batches};

value::value_types! {
    String(string::Str),
    SortedSet(zset::SortedSet),
    Set(set::Set),
    Hash(hash::Hash),
    List(list::List),
    Stream(stream::Stream),
}
