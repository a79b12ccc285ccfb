//! A naive model of the data commands, and commands for it drawn from any bytes. The property test
//! feeds it seeded bytes, and the fuzzer its own.

use std::collections::BTreeMap;

use tallybit::unstable::encode_command;

use crate::collections::Collections;

/// Offsets near these cross every change of representation, and the edges of pages.
const EDGES: [usize; 6] = [0, 112, 4096, 65_536, 131_072, 524_288];
const OPERATORS: [&str; 8] = ["AND", "OR", "XOR", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE"];

pub struct Dice<'a>(std::slice::Iter<'a, u8>);

impl Dice<'_> {
    pub fn below(&mut self, bound: usize) -> usize {
        let bytes = if bound > 256 { 2 } else { 1 };
        (0..bytes).fold(0, |number, _| {
            number << 8 | usize::from(self.0.next().copied().unwrap_or(0))
        }) % bound
    }

    fn offset(&mut self) -> usize {
        (EDGES[self.below(EDGES.len())] + self.below(64)).saturating_sub(32)
    }

    pub fn member(&mut self, number: usize) -> String {
        [
            format!("{number}"),
            format!("0{number}"),
            format!("user:{number}"),
            format!("{number:070}"),
        ][self.below(7) % 4]
            .clone()
    }
}

#[derive(Default)]
struct Model {
    strings: [Vec<u8>; 4],
    sets: [BTreeMap<String, usize>; 2],
}

fn bit(bytes: &[u8], offset: usize) -> bool {
    bytes
        .get(offset / 8)
        .is_some_and(|byte| byte & (0x80 >> (offset % 8)) != 0)
}

fn ones(bytes: &[u8]) -> usize {
    bytes.iter().map(|byte| byte.count_ones() as usize).sum()
}

pub fn integer(number: usize) -> Vec<u8> {
    format!(":{number}\r\n").into()
}

pub fn bulk(bytes: &[u8]) -> Vec<u8> {
    [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

pub fn array(items: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let items: Vec<_> = items.into_iter().collect();
    [format!("*{}\r\n", items.len()).into(), items.concat()].concat()
}

fn words(line: String) -> Vec<Vec<u8>> {
    line.split_whitespace().map(Vec::from).collect()
}

impl Model {
    /// `keeps` decides from whether the first source has a bit, and how many sources do.
    fn combine(&self, sources: &[usize], keeps: impl Fn(bool, usize) -> bool) -> Vec<u8> {
        let sources: Vec<_> = sources.iter().map(|&key| &self.strings[key]).collect();
        let byte = |at: usize| {
            let is_blank = sources
                .iter()
                .all(|source| source.get(at).is_none_or(|&byte| byte == 0));
            let kept = |offset| {
                keeps(
                    bit(sources[0], offset),
                    sources.iter().filter(|source| bit(source, offset)).count(),
                )
            };
            if is_blank {
                0xff * u8::from(keeps(false, 0))
            } else {
                (0..8).fold(0, |byte, within| {
                    byte << 1 | u8::from(kept(at * 8 + within))
                })
            }
        };
        (0..sources.iter().map(|source| source.len()).max().unwrap_or(0))
            .map(byte)
            .collect()
    }

    fn algebra(&mut self, dice: &mut Dice, key: usize) -> (String, Vec<u8>) {
        let operator = OPERATORS[dice.below(8)];
        let form = dice.below(3);
        let sources: Vec<_> = (0..if operator == "NOT" {
            1
        } else {
            2 + dice.below(4)
        })
            .map(|_| dice.below(4))
            .collect();
        let names = sources
            .iter()
            .map(|key| format!(" s{key}"))
            .collect::<String>();
        let wanted = 1 + dice.below(sources.len());
        let result = self.combine(&sources, |first, votes| match operator {
            _ if form == 0 => votes >= wanted,
            "AND" => votes == sources.len(),
            "OR" => votes > 0,
            "XOR" => votes % 2 == 1,
            "NOT" => !first,
            "DIFF" => first && votes == 1,
            "DIFF1" => !first && votes > 0,
            "ANDOR" => first && votes > 1,
            _ => votes == 1,
        });
        if form == 1 {
            return (
                format!("BITOPCOUNT {operator}{names}"),
                integer(ones(&result)),
            );
        }
        self.strings[key] = result;
        let line = if form == 0 {
            format!("BITATLEAST s{key} {wanted}{names}")
        } else {
            format!("BITOP {operator} s{key}{names}")
        };
        (line, integer(self.strings[key].len()))
    }

    fn string_step(&mut self, dice: &mut Dice) -> (Vec<Vec<u8>>, Vec<u8>) {
        let key = dice.below(4);
        let offset = dice.offset();
        let bytes = &mut self.strings[key];
        let (line, reply) = match dice.below(9) {
            0 | 1 => {
                let old = bit(bytes, offset);
                let new = dice.below(3) > 0;
                bytes.resize(bytes.len().max(offset / 8 + 1), 0);
                bytes[offset / 8] ^= u8::from(old != new) << (7 - offset % 8);
                (
                    format!("SETBIT s{key} {offset} {}", u8::from(new)),
                    integer(old.into()),
                )
            }
            2 => {
                let fill = [0, 0xff, 0x10, 0x5a][dice.below(4)];
                let gap = 1 + dice.below(3) * dice.below(40);
                let text: Vec<u8> = (0..1 + dice.below(9000))
                    .map(|at| if at % gap == 0 { fill } else { 0 })
                    .collect();
                bytes.resize(bytes.len().max(offset / 8 + text.len()), 0);
                bytes[offset / 8..][..text.len()].copy_from_slice(&text);
                return (
                    [words(format!("SETRANGE s{key} {}", offset / 8)), vec![text]].concat(),
                    integer(bytes.len()),
                );
            }
            3 => (format!("GETRANGE s{key} 0 -1"), bulk(bytes)),
            4 => (
                format!("BITCOUNT s{key} {offset} -1 BIT"),
                integer(
                    (offset..bytes.len() * 8)
                        .filter(|&at| bit(bytes, at))
                        .count(),
                ),
            ),
            5 => {
                let count = 1 + dice.below(300);
                let found: Vec<_> = (offset..bytes.len() * 8)
                    .filter(|&at| bit(bytes, at))
                    .take(count + 1)
                    .collect();
                let cursor = bulk(found.get(count).unwrap_or(&0).to_string().as_bytes());
                (
                    format!("BITSCAN s{key} {offset} COUNT {count}"),
                    array([cursor, array(found.into_iter().take(count).map(integer))]),
                )
            }
            6 => (
                format!("DEL s{key}"),
                integer((!std::mem::take(bytes).is_empty()).into()),
            ),
            _ => self.algebra(dice, key),
        };
        (words(line), reply)
    }

    fn set_step(&mut self, dice: &mut Dice) -> (String, Vec<u8>) {
        let key = dice.below(2);
        let number = dice.below(600);
        let member = dice.member(number);
        let set = &mut self.sets[key];
        let mut ranked: Vec<_> = set
            .iter()
            .map(|(member, &score)| (score, member.clone()))
            .collect();
        ranked.sort();
        let ranks = number.min(ranked.len())..(number + 151).min(ranked.len());
        match dice.below(8) {
            0 | 1 => {
                let before = set.len();
                let score = dice.below(50);
                let step = dice.below(3);
                let pairs: Vec<_> = (0..=dice.below(200))
                    .map(|at| (dice.member(number + at), score + at * step))
                    .collect();
                set.extend(pairs.clone());
                let pairs: String = pairs
                    .iter()
                    .map(|(member, score)| format!(" {score} {member}"))
                    .collect();
                (format!("ZADD z{key}{pairs}"), integer(set.len() - before))
            }
            2 => (
                format!("ZREM z{key} {member}"),
                integer(set.remove(&member).is_some().into()),
            ),
            3 => (
                format!("ZRANK z{key} {member}"),
                ranked
                    .iter()
                    .position(|entry| entry.1 == member)
                    .map_or(b"$-1\r\n".into(), integer),
            ),
            4 => {
                let entries = ranked[ranks].iter().flat_map(|(score, member)| {
                    [bulk(member.as_bytes()), bulk(score.to_string().as_bytes())]
                });
                (
                    format!("ZRANGE z{key} {number} {} WITHSCORES", number + 150),
                    array(entries),
                )
            }
            5 => {
                ranked[ranks.clone()]
                    .iter()
                    .for_each(|(_, member)| _ = set.remove(member));
                (
                    format!("ZREMRANGEBYRANK z{key} {number} {}", number + 150),
                    integer(ranks.len()),
                )
            }
            6 => {
                let ids = [member.clone(), dice.member(number), member];
                let offsets = ids.clone().map(|id| {
                    let next = set.values().max().map_or(0, |highest| highest + 1);
                    integer(*set.entry(id).or_insert(next))
                });
                (format!("BITID z{key} {}", ids.join(" ")), array(offsets))
            }
            _ => {
                let mut common = self.sets[0].clone();
                common.retain(|member, score| {
                    let other = self.sets[1].get(member);
                    *score = other.map_or(0, |&other| other.max(*score));
                    other.is_some()
                });
                self.sets[key] = common;
                (
                    format!("ZINTERSTORE z{key} 2 z0 z1 AGGREGATE MAX"),
                    integer(self.sets[key].len()),
                )
            }
        }
    }
}

/// Runs the commands that `bytes` stand for on a client of the server, and on the model.
pub fn compare(bytes: &[u8], client: &mut impl FnMut(&[u8]) -> Vec<u8>) {
    let mut dice = Dice(bytes.iter());
    let mut model = Model::default();
    let mut collections = Collections::default();
    client(format!("DEL s0 s1 s2 s3 z0 z1 {}\r\n", Collections::KEYS).as_bytes());
    while dice.0.len() > 0 {
        let split = |(line, reply)| (words(line), reply);
        let (command, expected) = match dice.below(4) {
            0 => model.string_step(&mut dice),
            1 => split(model.set_step(&mut dice)),
            _ => split(collections.step(&mut dice)),
        };
        let mut request = Vec::new();
        encode_command(&mut request, &command);
        assert!(
            client(&request) == expected,
            "{:.300}",
            request.escape_ascii().to_string()
        );
    }
}
