//! Giving wasted memory back while the server has little else to do.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::buffers;
use super::retention::Retention;
use crate::keyspace::DefragmentCursor;
use crate::memory::{self, AllocatorStats};
use crate::node::{Condition, Node};

/// With more commands than this since the last step, the server is busy.
const QUIET_COMMANDS: u64 = 1000;
/// So many steps after a busy time, the threads give up what they keep for reuse.
const STEPS_TO_REST: usize = 10;
const STEP_TIME: Duration = Duration::from_millis(40);
/// A pass starts when waste has grown by this much, and by this fraction of all memory.
const LEAST_WASTE: usize = 512 * 1024;
const WASTE_FRACTION: usize = 32;

pub struct Tidier {
    runtime: Handle,
    commands: u64,
    /// Since the server was last busy.
    quiet_steps: usize,
    /// The memory in use when it last asked the allocator, which is not free.
    examined_at: usize,
    /// What the latest pass could not get rid of.
    lasting_waste: usize,
    pass: Option<DefragmentCursor>,
    retention: Retention,
}

fn waste() -> usize {
    AllocatorStats::read().map_or(0, |stats| stats.active.saturating_sub(stats.allocated))
}

fn is_worth_a_pass(bytes: usize) -> bool {
    bytes >= LEAST_WASTE.max(memory::used() / WASTE_FRACTION)
}

impl Tidier {
    pub fn new(runtime: Handle) -> Self {
        Self {
            runtime,
            commands: 0,
            quiet_steps: usize::MAX,
            examined_at: 0,
            lasting_waste: waste(),
            pass: None,
            retention: Retention::default(),
        }
    }

    /// Has the serving threads do something. It may reach one twice, and another not at all.
    fn on_threads(&self, node: &Node, work: fn()) {
        for _ in 0..node.threads {
            self.runtime.spawn(async move { work() });
        }
    }

    /// Gives back all free memory, unless heavy commands are using it. It goes back after those.
    fn purge(&self) {
        if !self.retention.is_keeping() {
            memory::purge_allocator();
        }
    }

    pub fn step(&mut self, node: &Node) {
        self.retention.step();
        let commands = node.stats.commands_processed();
        let recent = commands.abs_diff(std::mem::replace(&mut self.commands, commands));
        if recent > QUIET_COMMANDS || node.conditions.get().contains(Condition::LOADING) {
            self.quiet_steps = 0;
            return;
        }
        self.quiet_steps = self.quiet_steps.saturating_add(1);
        if self.quiet_steps == STEPS_TO_REST {
            self.on_threads(node, || {
                buffers::free_spares();
                memory::empty_thread_cache();
            });
            memory::empty_thread_cache();
        } else if self.quiet_steps == STEPS_TO_REST + 1 {
            self.purge();
        }
        if self.pass.is_none() {
            if memory::used().abs_diff(self.examined_at) < LEAST_WASTE / 8 {
                return;
            }
            self.examined_at = memory::used();
            let waste = waste();
            self.lasting_waste = self.lasting_waste.min(waste);
            if !is_worth_a_pass(waste - self.lasting_waste) {
                return;
            }
            self.on_threads(node, memory::empty_thread_cache);
        }
        let end = Instant::now() + STEP_TIME;
        let should_stop = || {
            Instant::now() > end
                || node.stats.commands_processed().abs_diff(commands) > QUIET_COMMANDS
        };
        if node
            .keyspace
            .defragment(self.pass.get_or_insert_default(), should_stop)
        {
            self.pass = None;
            // What was freed during the pass has left holes behind it, for the next one.
            if !is_worth_a_pass(self.examined_at.saturating_sub(memory::used())) {
                self.lasting_waste = waste();
            }
            self.purge();
        }
    }
}
