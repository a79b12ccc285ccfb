//! Whether one thread gets as much done as all of them, found by trying both.

/// All threads have to be ahead by this fraction, since they take more processor time.
const HANDICAP: f64 = 1.0 / 16.0;
/// The stints from one trial to the next. They double whenever a trial changes nothing.
const FEWEST_STINTS: u32 = 4;
const MOST_STINTS: u32 = 1024;
/// Should the load grow, serving alone is the dearer mistake, so that is checked sooner.
const MOST_STINTS_ALONE: u32 = 32;

pub struct Choice {
    /// What the latest trial has found better.
    is_alone: bool,
    spacing: u32,
    /// Before the next trial. With none left, the present stint is that trial.
    stints_left: u32,
    /// The commands a second of the stint before.
    latest: f64,
}

impl Default for Choice {
    fn default() -> Self {
        Self {
            is_alone: false,
            spacing: FEWEST_STINTS,
            stints_left: FEWEST_STINTS,
            latest: 0.0,
        }
    }
}

impl Choice {
    /// For the present stint.
    pub fn serves_alone(&self) -> bool {
        self.is_alone != self.is_trial()
    }

    pub fn is_trial(&self) -> bool {
        self.stints_left == 0
    }

    pub fn end_stint(&mut self, commands_a_second: f64) {
        let before = std::mem::replace(&mut self.latest, commands_a_second);
        if !self.is_trial() {
            self.stints_left -= 1;
            return;
        }
        let (alone, all) = match self.is_alone {
            true => (before, commands_a_second),
            false => (commands_a_second, before),
        };
        self.settle(alone * (1.0 + HANDICAP) >= all);
    }

    /// One thread is not enough, whatever a trial would show.
    pub fn call_for_all(&mut self) {
        self.settle(false);
    }

    /// The load may be another one now, and the stint before says nothing about it.
    pub fn note_lull(&mut self) {
        self.stints_left = self.stints_left.clamp(1, MOST_STINTS_ALONE);
    }

    fn settle(&mut self, is_alone: bool) {
        self.spacing = match (std::mem::replace(&mut self.is_alone, is_alone), is_alone) {
            (true, true) => MOST_STINTS_ALONE.min(2 * self.spacing),
            (false, false) => MOST_STINTS.min(2 * self.spacing),
            _ => FEWEST_STINTS,
        };
        self.stints_left = self.spacing;
    }
}
