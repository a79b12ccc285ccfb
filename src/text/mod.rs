//! Redis's spelling of numbers, glob patterns and quoted words.

mod double;
mod glob;
mod grisu;
mod integer;
mod long_double;
mod uuid;
mod varint;
mod words;

pub use double::{DoubleText, parse_double, parse_range_double};
pub use glob::{Pattern, PatternTooCostly};
pub use integer::{ShortDecimal, parse_digits, parse_integer};
pub use long_double::LongDouble;
pub use words::{quoted, split_words};

pub use uuid::{UUID_TEXT, Uuid};
pub use varint::{push_varint, take_varint};
