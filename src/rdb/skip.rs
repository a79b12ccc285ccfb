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
        15 | 19 | 21 | 26 | 27 => {
            skip_stream(input, rdb_type)?;
            "a stream"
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

fn skip_lengths(input: &mut Input, count: usize) -> Result<()> {
    (0..count).try_for_each(|_| input.length().map(drop))
}

fn skip_stream_ids(input: &mut Input) -> Result<()> {
    (0..input.length()?).try_for_each(|_| input.array::<16>().map(drop))
}

fn skip_stream(input: &mut Input, rdb_type: u8) -> Result<()> {
    let nodes = input.length()?;
    input.skip_strings(nodes.saturating_mul(2))?;
    skip_lengths(input, if rdb_type >= 19 { 8 } else { 3 })?;
    for _group in 0..input.length()? {
        input.skip_strings(1)?;
        skip_lengths(input, if rdb_type >= 19 { 3 } else { 2 })?;
        for _pending in 0..input.length()? {
            input.array::<24>()?;
            input.length()?;
        }
        for _consumer in 0..input.length()? {
            input.skip_strings(1)?;
            input.time()?;
            if rdb_type >= 21 {
                input.time()?;
            }
            skip_stream_ids(input)?;
        }
        if rdb_type >= 27 {
            skip_stream_ids(input)?;
        }
    }
    if rdb_type >= 26 {
        skip_lengths(input, 2)?;
        for _producer in 0..input.length()? {
            input.skip_strings(1)?;
            for _message in 0..input.length()? {
                input.skip_strings(1)?;
                skip_lengths(input, 2)?;
            }
        }
        skip_lengths(input, 2)?;
    }
    Ok(())
}
