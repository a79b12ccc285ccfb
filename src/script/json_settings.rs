//! What `cjson`'s configuration functions set.

use super::budget::MAX_DEPTH;

#[derive(Clone, Copy)]
pub enum Setting {
    /// Whether too sparse an array becomes an object, rather than an error.
    ConvertsSparse,
    SparseRatio,
    /// An array this short is never too sparse.
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// It changes nothing that a script can see.
    KeepsBuffer,
    /// Off, on, or as `null`.
    EncodesInvalid,
    DecodesInvalid,
    MarksArrays,
}

#[derive(Clone, Copy)]
pub struct JsonSettings(pub [i32; Setting::MarksArrays as usize + 1]);

impl Default for JsonSettings {
    fn default() -> Self {
        Self([0, 2, 10, MAX_DEPTH as i32, MAX_DEPTH as i32, 14, 1, 0, 1, 0])
    }
}

impl JsonSettings {
    pub fn get(&self, setting: Setting) -> usize {
        self.0[setting as usize] as usize
    }
}

pub enum Choices {
    Words(&'static [&'static str]),
    Integers(std::ops::RangeInclusive<i32>),
}

impl Setting {
    pub fn choices(self) -> Choices {
        match self {
            Self::SparseRatio | Self::SparseSafe => Choices::Integers(0..=i32::MAX),
            Self::EncodeDepth | Self::DecodeDepth => Choices::Integers(1..=i32::MAX),
            Self::Precision => Choices::Integers(1..=14),
            Self::EncodesInvalid => Choices::Words(&["off", "on", "null"]),
            _ => Choices::Words(&["off", "on"]),
        }
    }
}
