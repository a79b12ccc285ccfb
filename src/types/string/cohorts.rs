//! Histograms and funnels: questions about each user's history across a row of bitmaps.

use fearless_simd::dispatch;

use super::combine::Operands;
use super::page::PageRef;
use super::planes::{self, Cutter, Strip, digits_for};
use super::sources::{Sources, add_up};
use crate::system::SIMD;

/// What users are grouped by.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Measure {
    /// How many keys they are in.
    Count,
    /// Their longest run of neighbouring keys.
    Streak,
    /// Their first key, counted from 1.
    First,
    Last,
}

#[derive(Clone, Copy, Debug)]
pub struct Funnel {
    pub steps: usize,
    /// The last step has to come fewer than this many periods after the first.
    pub window: usize,
    /// Whether steps may share a period.
    pub same_period: bool,
}

/// One thread's scratch space and its share of the answer.
struct Part {
    cutter: Cutter,
    planes: Vec<u64>,
    counts: Vec<u64>,
}

impl Part {
    fn new(counts: usize) -> Self {
        Self {
            cutter: Cutter::default(),
            planes: Vec::new(),
            counts: vec![0; counts],
        }
    }
}

impl Sources<'_> {
    /// How many users have each value of the measure. If `is_filtered`, the last source says which
    /// users count, and is not measured.
    pub fn histogram(&self, measure: Measure, is_filtered: bool) -> Vec<u64> {
        let keys = self.strings.len() - usize::from(is_filtered);
        let planes = 3 * digits_for(keys) + 2;
        let start = || Part::new(keys + 1);
        let parts = self.visit(start, |part, pages| {
            if !is_filtered {
                pages.push(PageRef::FULL);
            }
            narrow_filter(pages, |pages| {
                dispatch!(*SIMD, _simd => part.cutter.cut(pages, planes, #[inline(always)] |mut strip| {
                    part.planes.clear();
                    part.planes.resize(planes * strip.words, 0);
                    measure_strip(measure, keys, &mut strip, &mut part.planes, &mut part.counts);
                }));
            });
        });
        let mut counts = add_up(keys + 1, parts.into_iter().map(|part| part.counts));
        counts[0] = match self.strings.get(keys) {
            Some(filter) => filter.count_all() - counts[1..].iter().sum::<u64>(),
            None => 0,
        };
        counts
    }

    /// How many users reach each step. The sources are all periods of one step after another.
    pub fn funnel(&self, funnel: Funnel) -> Vec<u64> {
        let periods = self.strings.len() / funnel.steps;
        let planes = funnel.steps * digits_for(periods) + 1;
        let start = || Part::new(funnel.steps);
        let parts = self.visit(start, |part, pages| {
            if pages[..periods].iter().all(|page| page.is_empty()) {
                return;
            }
            dispatch!(*SIMD, _simd => part.cutter.cut(pages, planes, #[inline(always)] |mut strip| {
                part.planes.clear();
                part.planes.resize(planes * strip.words, 0);
                follow_strip(funnel, periods, &mut strip, &mut part.planes, &mut part.counts);
            }));
        });
        add_up(funnel.steps, parts.into_iter().map(|part| part.counts))
    }
}

/// Shows `visit` the pages, of which the last is the filter. If the others are few offsets, the
/// filter becomes those of them that it has, so that all can be renumbered.
fn narrow_filter(pages: &Operands, visit: impl FnOnce(&[PageRef])) {
    const FEW: usize = 2000;
    let (filter, keys) = pages.split_last().expect("there is a filter");
    if filter.is_empty() {
        return;
    }
    let lens = keys.iter().map(|page| page.as_offsets().map(<[u16]>::len));
    if lens.sum::<Option<usize>>().is_none_or(|total| total > FEW) {
        return visit(pages);
    }
    let mut combiners = <[super::combine::Combiner; 2]>::default();
    let [first, second] = &mut combiners;
    let users = first.or(&mut Operands::from_slice(keys));
    let mut narrowed = Operands::from_slice(keys);
    narrowed.push(second.and(&mut Operands::from_slice(&[users, *filter])));
    visit(&narrowed);
}

/// `planes` are zero. The filter follows the keys.
#[inline(always)]
fn measure_strip(
    measure: Measure,
    keys: usize,
    strip: &mut Strip,
    planes: &mut [u64],
    counts: &mut [u64],
) {
    let words = strip.words;
    let (result, rest) = planes.split_at_mut(digits_for(keys) * words);
    let (carry, rest) = rest.split_at_mut(words);
    match measure {
        Measure::Count => {
            for key in 0..keys {
                if !strip.is_empty(key) {
                    carry.copy_from_slice(strip.plane(key));
                    planes::increment(&mut result[..digits_for(key + 1) * words], carry);
                }
            }
        }
        Measure::Streak => {
            for key in 0..keys {
                let len = digits_for(key + 1) * words;
                let (current, is_record) = rest.split_at_mut(result.len());
                let is_record = &mut is_record[..words];
                carry.copy_from_slice(strip.plane(key));
                is_record.copy_from_slice(carry);
                for (current, longest) in current[..len]
                    .chunks_exact_mut(words)
                    .zip(result.chunks_exact(words))
                {
                    for at in 0..words {
                        is_record[at] &= !(current[at] ^ longest[at]);
                        current[at] &= carry[at];
                    }
                }
                planes::increment(&mut current[..len], carry);
                planes::increment(&mut result[..len], is_record);
            }
        }
        Measure::First | Measure::Last => {
            let unseen = carry;
            unseen.copy_from_slice(strip.plane(keys));
            for step in 0..keys {
                let key = if measure == Measure::First {
                    step
                } else {
                    keys - 1 - step
                };
                for (unseen, word) in unseen.iter_mut().zip(strip.plane(key)) {
                    counts[key + 1] += u64::from((*unseen & word).count_ones());
                    *unseen &= !word;
                }
            }
            return;
        }
    }
    rest[..words].copy_from_slice(strip.plane(keys));
    planes::add_to_histogram(result, rest, words, counts);
}

/// For each step, `planes` get the latest period in which a user who has reached it began, counted
/// from 1. The latest beginning leaves the most room in the window.
#[inline(always)]
fn follow_strip(
    funnel: Funnel,
    periods: usize,
    strip: &mut Strip,
    planes: &mut [u64],
    counts: &mut [u64],
) {
    let words = strip.words;
    let (advancing, beginnings) = planes.split_at_mut(words);
    let stride = digits_for(periods) * words;
    for period in 1..=periods {
        let len = digits_for(period) * words;
        for turn in 0..funnel.steps {
            // From the last step back, a step cannot see what its period did to the one before.
            let step = if funnel.same_period {
                turn
            } else {
                funnel.steps - 1 - turn
            };
            let key = step * periods + period - 1;
            if strip.is_empty(key) {
                continue;
            }
            let (earlier, own) = beginnings.split_at_mut(step * stride);
            let own = own[..len].chunks_exact_mut(words);
            if step == 0 {
                let present = strip.plane(key);
                for (place, digit) in own.enumerate() {
                    let new = if period >> place & 1 == 1 {
                        u64::MAX
                    } else {
                        0
                    };
                    for (digit, present) in digit.iter_mut().zip(present) {
                        *digit ^= (*digit ^ new) & present;
                    }
                }
                continue;
            }
            let before = &earlier[(step - 1) * stride..][..len];
            planes::at_least(before, period.saturating_sub(funnel.window) + 1, advancing);
            for (advancing, present) in advancing.iter_mut().zip(strip.plane(key)) {
                *advancing &= present;
            }
            for (digit, new) in own.zip(before.chunks_exact(words)) {
                for ((digit, new), advancing) in digit.iter_mut().zip(new).zip(&*advancing) {
                    *digit ^= (*digit ^ new) & advancing;
                }
            }
        }
    }
    for (count, beginning) in counts.iter_mut().zip(beginnings.chunks_exact(stride)) {
        planes::at_least(beginning, 1, advancing);
        *count += planes::count(advancing);
    }
}
