//! Finding, from its bytecode, every command that a script can send.
//!
//! Two scripts can run side by side only if it is known beforehand which keys they use. This follows
//! each register through every path of the code. It gives up on whatever could hide a call: a
//! function of the script's own, code that is compiled later, or `redis` or `KEYS` put to any use
//! but indexing.

/// An argument of `redis.call`.
#[derive(Clone, PartialEq, Debug)]
pub enum Word {
    Text(Vec<u8>),
    /// One of `KEYS`, or nil.
    DeclaredKey,
    Unknown,
    /// Any number of unknown words.
    Rest,
}

/// What is known of a script whose code can be followed.
pub struct Reach {
    /// The arguments of each `redis.call` and `redis.pcall`.
    pub calls: Vec<Vec<Word>>,
    /// Whether it is sure to leave its `ARGV` as that was.
    pub only_reads_arguments: bool,
}

impl Reach {
    /// `None` if the script may send commands that its code does not show.
    pub fn of(bytecode: &[u8]) -> Option<Self> {
        let function = Function::parse(bytecode)
            .filter(|function| function.code.len() <= MOST_INSTRUCTIONS)?;
        Some(Self {
            calls: calls(&function)?,
            only_reads_arguments: function.only_reads(b"ARGV"),
        })
    }
}

/// The work grows with the square of this.
const MOST_INSTRUCTIONS: usize = 2000;
/// In an operand, marks a constant rather than a register.
const CONSTANT: usize = 256;
const REGISTERS: usize = 256;

/// What a register is known to hold.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Unknown,
    Constant(usize),
    DeclaredKey,
    /// The first of any number of results.
    Rest,
    Redis,
    Call,
    Keys,
    /// On some paths one of the three above, and on others not.
    Mixed,
}

impl Held {
    fn is_plain(self) -> bool {
        !matches!(self, Self::Redis | Self::Call | Self::Keys | Self::Mixed)
    }

    fn merge(self, other: Self) -> Self {
        if self == other {
            self
        } else if self.is_plain() && other.is_plain() {
            Self::Unknown
        } else {
            Self::Mixed
        }
    }
}

/// Lua 5.1's instructions, by their numbers in `lopcodes.h`.
mod op {
    pub const MOVE: u32 = 0;
    pub const LOADK: u32 = 1;
    pub const LOADBOOL: u32 = 2;
    pub const LOADNIL: u32 = 3;
    pub const GETGLOBAL: u32 = 5;
    pub const GETTABLE: u32 = 6;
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
struct Instruction {
    op: u32,
    a: usize,
    b: usize,
    c: usize,
    /// `b` and `c` as one number.
    wide: usize,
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

struct Function<'a> {
    code: Vec<Instruction>,
    /// `None` for one that is not a string.
    constants: Vec<Option<&'a [u8]>>,
}

impl<'a> Function<'a> {
    /// Reads the start of `lua_dump`'s output.
    fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        fn int(bytes: &mut &[u8]) -> Option<u32> {
            Some(u32::from_ne_bytes(*bytes.split_off(..4)?.first_chunk()?))
        }

        fn string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
            let len = usize::from_ne_bytes(*bytes.split_off(..size_of::<usize>())?.first_chunk()?);
            bytes.split_off(..len)?.strip_suffix(b"\0")
        }
        const HEADER: usize = 12;
        /// Its first and last lines, and four counts.
        const SHAPE: usize = 12;
        bytes.split_off(..HEADER)?;
        string(&mut bytes)?;
        bytes.split_off(..SHAPE)?;
        let code = (0..int(&mut bytes)?)
            .map(|_| int(&mut bytes).map(Instruction::decode))
            .collect::<Option<_>>()?;
        let mut constants = Vec::new();
        for _ in 0..int(&mut bytes)? {
            let kind = *bytes.split_off_first()?;
            constants.push(if kind == 4 {
                Some(string(&mut bytes)?)
            } else {
                None
            });
            match kind {
                1 => _ = bytes.split_off(..1)?,
                3 => _ = bytes.split_off(..8)?,
                _ => {}
            }
        }
        Some(Self { code, constants })
    }

    fn text(&self, held: Held) -> Option<&'a [u8]> {
        let Held::Constant(index) = held else {
            return None;
        };
        *self.constants.get(index)?
    }

    fn word(&self, held: Held) -> Word {
        match held {
            Held::DeclaredKey => Word::DeclaredKey,
            Held::Rest => Word::Rest,
            _ => self
                .text(held)
                .map_or(Word::Unknown, |text| Word::Text(text.into())),
        }
    }

    /// Whether each load of a global table is at once replaced by one of its values, or its length.
    fn only_reads(&self, name: &[u8]) -> bool {
        self.code.array_windows().all(|[load, next]| {
            let loads_it =
                load.op == op::GETGLOBAL && self.text(Held::Constant(load.wide)) == Some(name);
            let replaces_it =
                matches!(next.op, op::GETTABLE | op::LEN) && next.a == load.a && next.b == load.a;
            !loads_it || replaces_it
        })
    }

    fn index(&self, table: Held, key: Held) -> Option<Held> {
        plain(&[key])?;
        match table {
            Held::Keys => Some(Held::DeclaredKey),
            Held::Redis if matches!(self.text(key)?, b"call" | b"pcall") => Some(Held::Call),
            Held::Redis => Some(Held::Unknown),
            _ => plain(&[table]),
        }
    }

    /// Applies one instruction, and returns where the code may go next.
    fn step(
        &self,
        at: usize,
        registers: &mut [Held; REGISTERS],
        call: &mut Option<Vec<Word>>,
    ) -> Option<Vec<usize>> {
        let Instruction { op, a, b, c, wide } = *self.code.get(at)?;
        let target = (at + 1 + wide).wrapping_sub(131_071);
        let operand = |number: usize| {
            number
                .checked_sub(CONSTANT)
                .map_or_else(|| registers[number], Held::Constant)
        };
        let mut next = vec![at + 1];
        match op {
            op::MOVE => registers[a] = registers[b],
            op::LOADK => registers[a] = Held::Constant(wide),
            op::LOADBOOL => {
                registers[a] = Held::Unknown;
                next[0] += usize::from(c != 0);
            }
            op::LOADNIL => registers[a..=b].fill(Held::Unknown),
            op::GETGLOBAL => {
                registers[a] = match self.text(Held::Constant(wide))? {
                    b"redis" => Held::Redis,
                    b"KEYS" => Held::Keys,
                    b"_G" | b"load" | b"loadstring" => return None,
                    _ => Held::Unknown,
                }
            }
            op::GETTABLE => registers[a] = self.index(registers[b], operand(c))?,
            op::SETTABLE => _ = plain(&[registers[a], operand(b), operand(c)])?,
            op::NEWTABLE => registers[a] = Held::Unknown,
            op::SELF => {
                let unknown = plain(&[registers[b], operand(c)])?;
                registers[a..=a + 1].fill(unknown);
            }
            op::ADD..=op::POW => registers[a] = plain(&[operand(b), operand(c)])?,
            op::UNM | op::NOT | op::LEN if registers[b] == Held::Keys => {
                registers[a] = Held::Unknown
            }
            op::UNM | op::NOT | op::LEN => registers[a] = plain(&[registers[b]])?,
            op::CONCAT => {
                let unknown = plain(&registers[b..=c])?;
                registers[b..=c].fill(unknown);
                registers[a] = unknown;
            }
            op::JMP => next = vec![target],
            op::EQ..=op::LE => {
                plain(&[operand(b), operand(c)])?;
                next.push(at + 2);
            }
            op::TEST => next.push(at + 2),
            op::TESTSET => {
                registers[a] = registers[a].merge(registers[b]);
                next.push(at + 2);
            }
            op::CALL | op::TAILCALL => {
                let arguments = values(registers, a + 1, b.checked_sub(1))?;
                if registers[a] == Held::Call {
                    *call = Some(arguments.iter().map(|&held| self.word(held)).collect());
                } else {
                    plain(&[registers[a]])?;
                }
                registers[a..].fill(Held::Unknown);
                if c == 0 {
                    registers[a] = Held::Rest;
                }
            }
            op::RETURN => next.clear(),
            op::FORLOOP | op::FORPREP => {
                let unknown = plain(&registers[a..a + 3])?;
                registers[a..=a + 3].fill(unknown);
                next.push(target);
            }
            op::TFORLOOP => {
                let unknown = plain(&registers[a..a + 3])?;
                registers[a..].fill(unknown);
                next.push(at + 2);
            }
            op::SETLIST if c != 0 => {
                values(registers, a + 1, (b > 0).then_some(b))?;
                registers[a + 1..].fill(Held::Unknown);
            }
            _ => return None,
        }
        Some(next)
    }
}

/// What comes of values that must not lead to a call.
fn plain(values: &[Held]) -> Option<Held> {
    values
        .iter()
        .all(|held| held.is_plain())
        .then_some(Held::Unknown)
}

/// So many plain values from a register on, or else all of them up to the results of a call.
fn values(registers: &[Held], first: usize, count: Option<usize>) -> Option<&[Held]> {
    let rest = registers.get(first..)?;
    let values =
        rest.get(..count.or_else(|| Some(rest.iter().position(|&held| held == Held::Rest)? + 1))?)?;
    plain(values)?;
    Some(values)
}

fn calls(function: &Function) -> Option<Vec<Vec<Word>>> {
    let mut before: Vec<Option<Box<[Held; REGISTERS]>>> = vec![None; function.code.len()];
    let mut calls = vec![None; function.code.len()];
    *before.first_mut()? = Some(Box::new([Held::Unknown; REGISTERS]));
    let mut pending = std::collections::BTreeSet::from([0]);
    while let Some(at) = pending.pop_first() {
        let mut registers = before[at].clone()?;
        for next in function.step(at, &mut registers, &mut calls[at])? {
            let known = before.get_mut(next)?;
            let merged = match known {
                Some(known) => Box::new(std::array::from_fn(|number| {
                    known[number].merge(registers[number])
                })),
                None => registers.clone(),
            };
            if known.as_ref() != Some(&merged) {
                *known = Some(merged);
                pending.insert(next);
            }
        }
    }
    Some(calls.into_iter().flatten().collect())
}
