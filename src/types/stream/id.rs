//! The ids of entries.

use arrayvec::ArrayVec;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Debug)]
pub struct StreamId {
    pub millis: u64,
    pub sequence: u64,
}

impl StreamId {
    pub const MIN: Self = Self {
        millis: 0,
        sequence: 0,
    };
    pub const MAX: Self = Self {
        millis: u64::MAX,
        sequence: u64::MAX,
    };

    fn number(self) -> u128 {
        u128::from(self.millis) << 64 | u128::from(self.sequence)
    }

    fn from_number(number: u128) -> Self {
        Self {
            millis: (number >> 64) as u64,
            sequence: number as u64,
        }
    }

    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::from_number)
    }

    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::from_number)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.number().to_be_bytes()
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self::from_number(u128::from_be_bytes(bytes))
    }

    #[inline]
    pub fn text(self) -> ArrayVec<u8, 41> {
        let mut text = ArrayVec::new();
        let mut append = |bytes: &str| {
            text.try_extend_from_slice(bytes.as_bytes())
                .expect("two numbers fit")
        };
        append(itoa::Buffer::new().format(self.millis));
        append("-");
        append(itoa::Buffer::new().format(self.sequence));
        text
    }
}
