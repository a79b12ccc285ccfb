//! Finding, from its bytecode, every command that a script can send.
//!
//! Two scripts can run side by side only if it is known beforehand which keys they use. This follows
//! each register through every path of the code. It gives up on whatever could hide a call: a
//! function of the script's own, code that is compiled later, or `redis` or `KEYS` put to any use
//! but indexing.

use super::bytecode::{Function, Instruction, op};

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
}

impl Reach {
    /// `None` if the script may send commands that its code does not show.
    pub(super) fn of(function: &Function) -> Option<Self> {
        if function.code.len() > MOST_INSTRUCTIONS {
            return None;
        }
        calls(function).map(|calls| Self { calls })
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

impl<'a> Function<'a> {
    fn text(&self, held: Held) -> Option<&'a [u8]> {
        let Held::Constant(index) = held else {
            return None;
        };
        self.constant(index)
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
