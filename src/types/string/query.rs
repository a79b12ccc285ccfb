//! Evaluating an expression, one page at a time.

use std::ops::Range;

use super::StrRef;
use super::combine::{Combiner, Operands};
use super::expression::{Expression, Function};
use super::owned_page::Page;
use super::page::PageRef;
use super::sieve::{Sieve, Term};
use super::sources::Formula;
use super::tally::Quorum;

/// Parts of a long `all`, `any` or `xor` are folded once this many are waiting, each in a page.
const MOST_WAITING: usize = 32;

/// An expression that is ready to run.
pub struct Query {
    expression: Expression,
    holds_for_zeros: bool,
    /// Its keys, and whether each is negated, if all it does is intersect them.
    terms: Vec<(usize, bool)>,
}

fn terms_of(expression: &Expression) -> Option<Vec<(usize, bool)>> {
    let Expression::Apply(Function::All, list) = expression else {
        return None;
    };
    let term = |item: &Expression| match item {
        Expression::Key(key) => Some((*key, false)),
        Expression::Not(inner) if let Expression::Key(key) = **inner => Some((key, true)),
        _ => None,
    };
    list.iter().map(term).collect()
}

impl Query {
    pub fn new(expression: Expression, keys: usize) -> Self {
        let zeros = vec![PageRef::EMPTY; keys];
        let holds_for_zeros = evaluate(&expression, &mut Combiner::default(), &zeros)
            .view()
            .get(0);
        Self {
            terms: terms_of(&expression).unwrap_or_default(),
            expression,
            holds_for_zeros,
        }
    }
}

impl Formula for Query {
    fn holds_for_zeros(&self) -> bool {
        self.holds_for_zeros
    }

    fn evaluate<R>(
        &self,
        combiner: &mut Combiner,
        pages: &mut Operands,
        take: impl FnOnce(PageRef) -> R,
    ) -> R {
        take(evaluate(&self.expression, combiner, pages).view())
    }

    fn sift(&self, strings: &[StrRef], group: usize, sieve: &mut Sieve) -> bool {
        let terms = self.terms.iter().map(|&(key, inverted)| Term {
            string: strings[key],
            inverted,
        });
        sieve.try_intersect(terms, group)
    }
}

/// A source's page, or one that has been computed.
enum Value<'a> {
    Lent(PageRef<'a>),
    Computed(Page),
}

impl Value<'_> {
    fn view(&self) -> PageRef<'_> {
        match self {
            Self::Lent(page) => *page,
            Self::Computed(page) => page.view(),
        }
    }
}

fn evaluate<'a>(
    expression: &Expression,
    combiner: &mut Combiner,
    pages: &[PageRef<'a>],
) -> Value<'a> {
    match expression {
        Expression::Key(key) => Value::Lent(pages[*key]),
        Expression::Not(inner) => match evaluate(inner, combiner, pages) {
            Value::Lent(page) => Value::Lent(!page),
            Value::Computed(mut page) => {
                page.invert();
                Value::Computed(page)
            }
        },
        Expression::Apply(function, list) => {
            let is_associative = matches!(function, Function::All | Function::Any | Function::Odd);
            let mut values = Vec::with_capacity(list.len().min(MOST_WAITING));
            for item in list {
                if is_associative && values.len() == MOST_WAITING {
                    values = vec![apply(*function, combiner, &values)];
                }
                let value = evaluate(item, combiner, pages);
                if *function == Function::All && value.view().is_empty() {
                    return value;
                }
                values.push(value);
            }
            apply(*function, combiner, &values)
        }
    }
}

fn apply(function: Function, combiner: &mut Combiner, values: &[Value]) -> Value<'static> {
    let pages = &mut values.iter().map(Value::view).collect::<Operands>();
    Value::Computed(match function {
        Function::All => combiner.and(pages).into(),
        Function::Any => combiner.or(pages).into(),
        Function::Odd => combiner.xor(pages).into(),
        Function::AtLeast(wanted) => combiner.vote(Quorum::AtLeast(wanted), pages).into(),
        Function::Streak(len) => streaks(combiner, pages, len, 0..pages.len() - len + 1, 0..0),
    })
}

/// The bits that are in `len` neighbouring pages from one of `starts` on, given that they are in the
/// pages of `known`. Neighbouring streaks share most pages, which are looked at once for them all.
fn streaks(
    combiner: &mut Combiner,
    pages: &[PageRef],
    len: usize,
    starts: Range<usize>,
    known: Range<usize>,
) -> Page {
    let shared = starts.end - 1..starts.start + len;
    let mut required = Operands::new();
    if known.is_empty() {
        required.extend_from_slice(pages.get(shared.clone()).unwrap_or_default());
    } else {
        required.extend_from_slice(&pages[shared.start..known.start]);
        required.extend_from_slice(&pages[known.end..shared.end]);
    }
    let common = Page::from(combiner.and(&mut required));
    if starts.len() == 1 || common.view().is_empty() {
        return common;
    }
    let middle = starts.start.midpoint(starts.end);
    let halves = [starts.start..middle, middle..starts.end]
        .map(|half| streaks(combiner, pages, len, half, shared.clone()));
    let either = Page::from(combiner.or(&mut halves.iter().map(Page::view).collect()));
    combiner
        .and(&mut Operands::from_slice(&[common.view(), either.view()]))
        .into()
}
