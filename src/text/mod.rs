//! Redis's spelling of numbers, glob patterns and quoted words, and comparing names.

mod decimal;
mod double;
mod glob;
mod grisu;
mod integer;
mod long_double;
mod same;
mod slot;
mod uuid;
mod varint;
mod words;

pub use decimal::Decimal;
pub use double::{DoubleText, parse_double, parse_leading_double, parse_range_double};
pub use glob::{Pattern, PatternTooCostly};
pub use integer::{POWERS_OF_TEN, ShortDecimal, eight_digits, parse_digits, parse_integer};
pub use long_double::LongDouble;
pub use same::{are_same, is_keyword};
pub use slot::{SLOTS, slot_of};
pub use words::{for_log, hide_user_data, push_quoted, quoted, split_words};

pub use uuid::{UUID_TEXT, Uuid};
pub use varint::{push_varint, take_varint};

/// The bytes before the first zero, which are all that C code sees.
pub fn c_string(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}
