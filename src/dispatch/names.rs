//! Commands by name, in any case. The names are fixed at the start, so their hash needs no secret.

use super::spec::Command;

/// Several times as many as there are names, so that few collide.
const SLOTS: usize = 2048;
/// The bit in which the two cases of a letter differ, in each byte.
const CASE: u64 = u64::from_le_bytes([0x20; 8]);
/// Up to this length, a name's ends are all of it.
const WHOLE: usize = 16;

/// The first and the last bytes of a name.
#[inline(always)]
fn ends_of(name: &[u8]) -> [u64; 2] {
    if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
        [u64::from_le_bytes(*first), u64::from_le_bytes(*last)]
    } else if let (Some(first), Some(last)) = (name.first_chunk(), name.last_chunk()) {
        [
            u32::from_le_bytes(*first).into(),
            u32::from_le_bytes(*last).into(),
        ]
    } else if let (Some(&first), Some(&last)) = (name.first(), name.last()) {
        [
            u16::from_le_bytes([first, name[name.len() / 2]]).into(),
            last.into(),
        ]
    } else {
        [0; 2]
    }
}

#[inline(always)]
fn slot_of([first, last]: [u64; 2]) -> usize {
    let mixed = (first | CASE) ^ (last | CASE).rotate_left(29);
    (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2())) as usize
}

struct Name {
    /// In lower case, like the ends.
    text: Vec<u8>,
    ends: [u64; 2],
    /// The bits of [`CASE`] where the ends have letters.
    letters: [u64; 2],
    command: &'static Command,
}

impl Name {
    fn new(text: &str, command: &'static Command) -> Self {
        let lower = ends_of(text.to_ascii_lowercase().as_bytes());
        let upper = ends_of(text.to_ascii_uppercase().as_bytes());
        Self {
            text: text.to_ascii_lowercase().into(),
            ends: lower,
            letters: [lower[0] ^ upper[0], lower[1] ^ upper[1]],
            command,
        }
    }

    #[inline(always)]
    fn is(&self, name: &[u8], ends: [u64; 2]) -> bool {
        ends[0] | self.letters[0] == self.ends[0]
            && ends[1] | self.letters[1] == self.ends[1]
            && name.len() == self.text.len()
            && (name.len() <= WHOLE || self.text.eq_ignore_ascii_case(name))
    }
}

pub struct Names(Box<[Option<Box<Name>>; SLOTS]>);

impl Names {
    pub fn new(names: &[(&str, &'static Command)]) -> Self {
        assert!(names.len() < SLOTS / 2, "the table needs more slots");
        let mut slots = Box::new([const { None }; SLOTS]);
        // The commonest commands have short names, so those get the first choice of slots.
        let mut names = names.to_vec();
        names.sort_by_key(|(text, _)| text.len());
        for (text, command) in names {
            let name = Name::new(text, command);
            let mut slot = slot_of(name.ends);
            while slots[slot].is_some() {
                slot = (slot + 1) % SLOTS;
            }
            slots[slot] = Some(Box::new(name));
        }
        Self(slots)
    }

    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<&'static Command> {
        let ends = ends_of(name);
        let mut slot = slot_of(ends);
        loop {
            let known = self.0[slot].as_ref()?;
            if known.is(name, ends) {
                return Some(known.command);
            }
            slot = (slot + 1) % SLOTS;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::table::{Row, rows};

    #[test]
    fn a_name_matches_in_any_case_and_no_other_byte_stands_for_one_of_its_own() {
        static ROWS: &[Row] = rows! { "get" 2 [] [] |_| Ok(()), "" ""; };
        for text in [
            "a",
            "a1",
            "g_t",
            "z-add",
            "bitfield_ro",
            "georadiusbymember_ro",
        ] {
            let names = Names::new(&[(text, &ROWS[0].spec)]);
            for at in 0..text.len() {
                for byte in 0..=255 {
                    let mut name = text.as_bytes().to_vec();
                    name[at] = byte;
                    assert_eq!(
                        names.find(&name).is_some(),
                        name.eq_ignore_ascii_case(text.as_bytes())
                    );
                }
            }
            assert!(names.find(&text.as_bytes()[1..]).is_none());
        }
    }
}
