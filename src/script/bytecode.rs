//! Reading what `lua_dump` writes.

/// Lua 5.1's instructions, by their numbers in `lopcodes.h`.
pub mod op {
    pub const MOVE: u32 = 0;
    pub const LOADK: u32 = 1;
    pub const LOADBOOL: u32 = 2;
    pub const LOADNIL: u32 = 3;
    pub const GETGLOBAL: u32 = 5;
    pub const GETTABLE: u32 = 6;
    pub const SETGLOBAL: u32 = 7;
    pub const SETTABLE: u32 = 9;
    pub const NEWTABLE: u32 = 10;
    pub const SELF: u32 = 11;
    pub const ADD: u32 = 12;
    pub const POW: u32 = 17;
    pub const UNM: u32 = 18;
    pub const NOT: u32 = 19;
    pub const LEN: u32 = 20;
    pub const CONCAT: u32 = 21;
    pub const JMP: u32 = 22;
    pub const EQ: u32 = 23;
    pub const LE: u32 = 25;
    pub const TEST: u32 = 26;
    pub const TESTSET: u32 = 27;
    pub const CALL: u32 = 28;
    pub const TAILCALL: u32 = 29;
    pub const RETURN: u32 = 30;
    pub const FORLOOP: u32 = 31;
    pub const FORPREP: u32 = 32;
    pub const TFORLOOP: u32 = 33;
    pub const SETLIST: u32 = 34;
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub op: u32,
    pub a: usize,
    pub b: usize,
    pub c: usize,
    /// `b` and `c` as one number.
    pub wide: usize,
}

impl Instruction {
    fn decode(bits: u32) -> Self {
        Self {
            op: bits & 0x3f,
            a: (bits >> 6 & 0xff) as usize,
            b: (bits >> 23) as usize,
            c: (bits >> 14 & 0x1ff) as usize,
            wide: (bits >> 14) as usize,
        }
    }
}

pub struct Function<'a> {
    pub code: Vec<Instruction>,
    /// `None` for one that is not a string.
    constants: Vec<Option<&'a [u8]>>,
    /// Those that it defines.
    pub inner: Vec<Function<'a>>,
}

fn int(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.split_off(..4)?.first_chunk()?))
}

/// A missing string reads as an empty one.
fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::from_ne_bytes(*bytes.split_off(..size_of::<usize>())?.first_chunk()?);
    bytes.split_off(..len)?.get(..len.saturating_sub(1))
}

/// A count, and so many items.
fn list<'a, T>(bytes: &mut &'a [u8], item: impl Fn(&mut &'a [u8]) -> Option<T>) -> Option<Vec<T>> {
    (0..int(bytes)?).map(|_| item(bytes)).collect()
}

fn constant<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    const BOOLEAN: u8 = 1;
    const NUMBER: u8 = 3;
    const STRING: u8 = 4;
    match *bytes.split_off_first()? {
        BOOLEAN => _ = bytes.split_off(..1)?,
        NUMBER => _ = bytes.split_off(..8)?,
        STRING => return string(bytes).map(Some),
        _ => {}
    }
    Some(None)
}

/// The lines of the instructions, the local variables with their extents, and the names of the upvalues.
fn skip_debug_information(bytes: &mut &[u8]) -> Option<()> {
    list(bytes, |bytes| int(bytes).map(drop))?;
    list(bytes, |bytes| {
        string(bytes)?;
        bytes.split_off(..8).map(drop)
    })?;
    list(bytes, |bytes| string(bytes).map(drop)).map(drop)
}

impl<'a> Function<'a> {
    pub fn parse(dump: &'a [u8]) -> Option<Self> {
        const HEADER: usize = 12;
        Self::take(&mut dump.get(HEADER..)?)
    }

    /// Lua's parser bounds the depth of this.
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        /// Its first and last lines, and four counts.
        const SHAPE: usize = 12;
        string(bytes)?;
        bytes.split_off(..SHAPE)?;
        let function = Self {
            code: list(bytes, |bytes| int(bytes).map(Instruction::decode))?,
            constants: list(bytes, constant)?,
            inner: list(bytes, Self::take)?,
        };
        skip_debug_information(bytes)?;
        Some(function)
    }

    /// A constant, if it is a string.
    pub fn constant(&self, index: usize) -> Option<&'a [u8]> {
        *self.constants.get(index)?
    }
}
