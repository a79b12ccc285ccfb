//! Reading past the values that Tallybit does not store.

use crate::codec::{Input, RdbError, Result};

const MODULE_VALUE: u8 = 7;
const ARRAY: u8 = 28;
/// A module's id is its name in nine 6-bit letters, and then 10 bits of version.
const MODULE_VERSION_BITS: u32 = 10;
/// "vectorset" in those letters.
const VECTOR_SET: u64 = 0x2f_79cb_68ae_c7ad;

/// Returns what people call the value, or `None` if the byte announces nothing that is known.
pub fn skip_value(input: &mut Input, rdb_type: u8) -> Result<Option<&'static str>> {
    Ok(Some(match rdb_type {
        MODULE_VALUE if skip_module_data(input)? == VECTOR_SET => "a vector set",
        MODULE_VALUE => "a module's value",
        ARRAY => {
            skip_array(input)?;
            "an array"
        }

        _ => return Ok(None),
    }))
}

/// A module's value or settings are its id, then tagged fields up to a zero tag. Returns its name.
pub fn skip_module_data(input: &mut Input) -> Result<u64> {
    let name = input.length()? >> MODULE_VERSION_BITS;
    loop {
        match input.length()? {
            0 => return Ok(name),
            1 | 2 => _ = input.length()?,
            3 => _ = input.array::<4>()?,
            4 => _ = input.array::<8>()?,
            5 => input.skip_strings(1)?,
            _ => return Err(RdbError::Damaged("a module's data is malformed")),
        }
    }
}

/// An array is a count, perhaps a position to insert at, and then an index and a tagged value each.
fn skip_array(input: &mut Input) -> Result<()> {
    let count = input.length()?;
    if input.length()? != 0 {
        input.length()?;
    }
    for _ in 0..count {
        input.length()?;
        match input.length()? {
            0 | 3 => input.skip_strings(1)?,
            1 | 2 => _ = input.array::<8>()?,
            _ => return Err(RdbError::Damaged("an array is malformed")),
        }
    }
    Ok(())
}
