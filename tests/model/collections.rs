//! The naive model's sets, hashes and lists.

use std::collections::{BTreeMap, BTreeSet};

use crate::naive::{Dice, array, bulk, integer};

#[derive(Default)]
pub struct Collections {
    sets: [BTreeSet<String>; 3],
    hash: BTreeMap<String, String>,
    list: Vec<String>,
}

/// Ids that crowd a page, ids that lie far apart, and now and then some text.
fn elements(dice: &mut Dice) -> Vec<String> {
    let first = dice.below(6000) as i64 - 100;
    let step = [1, 1, 13, 1 << 16, 1 << 40][dice.below(5)];
    let count = 1 + (dice.below(3000) >> dice.below(12)) as i64;
    let mut elements: Vec<_> = (first..first + count)
        .map(|id| (id * step).to_string())
        .collect();
    if dice.below(4) == 0 {
        elements.push(dice.member(first.unsigned_abs() as usize % 50));
    }
    elements
}

fn texts<'a>(items: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
    array(items.into_iter().map(|item| bulk(item.as_bytes())))
}

impl Collections {
    pub const KEYS: &str = "set0 set1 set2 hash list";

    pub fn step(&mut self, dice: &mut Dice) -> (String, Vec<u8>) {
        match dice.below(4) {
            0 => self.hash_step(dice),
            1 => self.list_step(dice),
            _ => self.set_step(dice),
        }
    }

    fn set_step(&mut self, dice: &mut Dice) -> (String, Vec<u8>) {
        let key = dice.below(3);
        let members = elements(dice);
        let words = members.join(" ");
        let set = &mut self.sets[key];
        match dice.below(8) {
            0..3 => {
                let added = members
                    .into_iter()
                    .filter(|member| set.insert(member.clone()));
                (format!("SADD set{key} {words}"), integer(added.count()))
            }
            3 => {
                let removed = members.iter().filter(|&member| set.remove(member));
                (format!("SREM set{key} {words}"), integer(removed.count()))
            }
            4 => {
                let answers = members
                    .iter()
                    .map(|member| integer(set.contains(member).into()));
                (format!("SMISMEMBER set{key} {words}"), array(answers))
            }
            5 => (format!("SORT set{key} ALPHA"), texts(&*set)),
            _ => {
                let [a, b] = [dice.below(3), dice.below(3)];
                let (name, result) = match dice.below(3) {
                    0 => ("SINTERSTORE", &self.sets[a] & &self.sets[b]),
                    1 => ("SUNIONSTORE", &self.sets[a] | &self.sets[b]),
                    _ => ("SDIFFSTORE", &self.sets[a] - &self.sets[b]),
                };
                self.sets[key] = result;
                (
                    format!("{name} set{key} set{a} set{b}"),
                    integer(self.sets[key].len()),
                )
            }
        }
    }

    fn hash_step(&mut self, dice: &mut Dice) -> (String, Vec<u8>) {
        let fields = elements(dice);
        let before = self.hash.len();
        match dice.below(3) {
            0 => {
                let value = dice.member(before);
                let pairs: String = fields
                    .iter()
                    .map(|field| format!(" {field} {value}"))
                    .collect();
                self.hash
                    .extend(fields.into_iter().map(|field| (field, value.clone())));
                (
                    format!("HSET hash{pairs}"),
                    integer(self.hash.len() - before),
                )
            }
            1 => {
                let removed = fields.iter().filter_map(|field| self.hash.remove(field));
                let reply = integer(removed.count());
                (format!("HDEL hash {}", fields.join(" ")), reply)
            }
            _ => {
                let value = |field| {
                    self.hash
                        .get(field)
                        .map_or(b"$-1\r\n".into(), |value| bulk(value.as_bytes()))
                };
                (
                    format!("HMGET hash {}", fields.join(" ")),
                    array(fields.iter().map(value)),
                )
            }
        }
    }

    fn list_step(&mut self, dice: &mut Dice) -> (String, Vec<u8>) {
        let items = elements(dice);
        let words = items.join(" ");
        let list = &mut self.list;
        let start = dice.below(list.len() + 1);
        match dice.below(6) {
            0 => {
                list.splice(0..0, items.into_iter().rev());
                (format!("LPUSH list {words}"), integer(list.len()))
            }
            1 => {
                list.extend(items);
                (format!("RPUSH list {words}"), integer(list.len()))
            }
            2 => {
                list.drain(..start / 4);
                list.truncate(4000);
                (
                    format!("LTRIM list {} {}", start / 4, start / 4 + 3999),
                    b"+OK\r\n".into(),
                )
            }
            3 if start < list.len() => {
                let pivot = list[start].clone();
                let first = list.iter().position(|item| *item == pivot).unwrap();
                list.insert(first, items[0].clone());
                (
                    format!("LINSERT list BEFORE {pivot} {}", items[0]),
                    integer(list.len()),
                )
            }
            4 if start < list.len() => {
                let unwanted = list[start].clone();
                let removed = list.extract_if(.., |item| *item == unwanted).count();
                (format!("LREM list 0 {unwanted}"), integer(removed))
            }
            _ => (format!("LRANGE list {start} -1"), texts(&list[start..])),
        }
    }
}
