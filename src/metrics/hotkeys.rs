//! The keys that take the most time and traffic, for `HOTKEYS`.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::system::{cpu_time, unix_millis};
use crate::text::{SLOTS, slot_of};

/// When a tally has this many keys, it forgets the lesser half.
const CANDIDATES: usize = 8192;

#[derive(Default)]
pub struct Tally(HashMap<Vec<u8>, u64>);

impl Tally {
    fn add(&mut self, name: &[u8], amount: u64) {
        if let Some(total) = self.0.get_mut(name) {
            *total += amount;
            return;
        }
        if self.0.len() == CANDIDATES {
            let mut keys: Vec<_> = self.0.drain().collect();
            keys.select_nth_unstable_by_key(CANDIDATES / 2, |(_, total)| *total);
            self.0.extend(keys.drain(CANDIDATES / 2..));
        }
        self.0.insert(name.into(), amount);
    }

    pub fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut keys: Vec<_> = self
            .0
            .iter()
            .map(|(name, &total)| (&name[..], total))
            .collect();
        keys.sort_unstable_by_key(|&(name, total)| (std::cmp::Reverse(total), name));
        keys.truncate(count);
        keys
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub nanoseconds: u64,
    pub bytes: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.nanoseconds += other.nanoseconds;
        self.bytes += other.bytes;
    }
}

pub struct Hotkeys {
    pub by_time: Option<Tally>,
    pub by_traffic: Option<Tally>,
    /// How many keys to report.
    pub count: usize,
    /// One in this many commands is counted for its keys.
    pub sample_ratio: u64,
    pub slots: Vec<RangeInclusive<u16>>,
    pub time_limit: Option<Duration>,
    /// Of all commands, of those in the slots, and of those among them that were sampled.
    pub all: Cost,
    pub selected: Cost,
    pub sampled: Cost,
    pub start_time: i64,
    started: Instant,
    cpu_at_start: [Duration; 2],
    /// The time that passed, and the CPU time in user mode and in the kernel.
    ended: Option<[Duration; 3]>,
}

impl Default for Hotkeys {
    fn default() -> Self {
        Self {
            by_time: None,
            by_traffic: None,
            count: 10,
            sample_ratio: 1,
            slots: vec![0..=SLOTS - 1],
            time_limit: None,
            all: Cost::default(),
            selected: Cost::default(),
            sampled: Cost::default(),
            start_time: unix_millis(),
            started: Instant::now(),
            cpu_at_start: cpu_time(),
            ended: None,
        }
    }
}

impl Hotkeys {
    pub fn is_active(&self) -> bool {
        self.ended.is_none()
    }

    pub fn times(&self) -> [Duration; 3] {
        self.ended.unwrap_or_else(|| {
            let [user, system] = cpu_time();
            [
                self.started.elapsed(),
                user - self.cpu_at_start[0],
                system - self.cpu_at_start[1],
            ]
        })
    }

    pub fn stop(&mut self) {
        self.ended = Some(self.times());
    }

    pub fn stop_if_due(&mut self) {
        if self
            .time_limit
            .is_some_and(|limit| self.started.elapsed() >= limit)
        {
            self.stop();
        }
    }

    /// A command's keys share its cost.
    pub fn add(&mut self, keys: &[&[u8]], cost: Cost) {
        if !self.is_active() {
            return;
        }
        self.all += cost;
        if !keys.first().is_some_and(|name| {
            self.slots
                .iter()
                .any(|slots| slots.contains(&slot_of(name)))
        }) {
            return;
        }
        self.selected += cost;
        if fastrand::u64(..self.sample_ratio) != 0 {
            return;
        }
        self.sampled += cost;
        for (tally, amount) in [
            (&mut self.by_time, cost.nanoseconds),
            (&mut self.by_traffic, cost.bytes),
        ] {
            if let Some(tally) = tally {
                for name in keys {
                    tally.add(name, amount / keys.len() as u64);
                }
            }
        }
    }
}
