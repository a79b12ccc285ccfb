//! The arguments of the commands that have `FIELDS`. Redis words its errors in three ways.

use crate::commands::deadline::Unit;
use crate::commands::prelude::*;
use crate::keyspace::Ttl;

/// Redis keeps a field's deadline in 46 bits.
const LATEST_DEADLINE: i64 = (1 << 46) - 1;
const FIELDS_TWICE: &str = "FIELDS keyword specified multiple times";
const NO_FIELDS: &str = "missing FIELDS argument";

pub fn parse_deadline(call: &mut Call, unit: Unit) -> Outcome<i64> {
    let amount = call.integer()?;
    ensure(amount >= 0, "invalid expire time, must be >= 0")?;
    let deadline = unit.deadline(call, amount)?;
    ensure(
        deadline <= LATEST_DEADLINE,
        CommandError::ExpireTime(call.command.name),
    )?;
    Ok(deadline)
}

/// `FIELDS numfields field [field ...]`, and nothing else.
pub fn parse_only_fields<'a>(call: &mut Call<'a, '_>) -> Outcome<Args<'a>> {
    ensure(
        call.accept("FIELDS"),
        "Mandatory argument FIELDS is missing or not at the right position",
    )?;
    let count = call.at_least(1, "Number of fields must be a positive integer")?;
    ensure(
        count == call.args.len(),
        "The `numfields` parameter must match the number of arguments",
    )?;
    Ok(call.args)
}

fn take_words<'a>(call: &mut Call<'a, '_>, count: usize) -> Outcome<Args<'a>> {
    ensure(count <= call.args.len(), "wrong number of arguments")?;
    let words = call.args.first(count);
    call.args = call.args.after(count);
    Ok(words)
}

fn unknown(word: &[u8]) -> Failure {
    format!("unknown argument: {}", echo(word)).into()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Condition {
    Unset,
    Set,
    Later,
    Sooner,
}

impl Condition {
    pub fn allows(self, old: Option<i64>, new: i64) -> bool {
        match self {
            Self::Unset => old.is_none(),
            Self::Set => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Sooner => old.is_none_or(|old| new < old),
        }
    }
}

/// What follows the time in `HEXPIRE` and its kin.
pub fn parse_expire_options<'a>(call: &mut Call<'a, '_>) -> Outcome<(Args<'a>, Option<Condition>)> {
    let mut fields = None;
    let mut conditions = Vec::new();
    while let Some(word) = call.args.next() {
        match &*Keyword::new(word) {
            b"FIELDS" => {
                ensure(fields.is_none(), FIELDS_TWICE)?;
                ensure(
                    call.args.len() >= 2,
                    "FIELDS requires at least numfields and one field argument",
                )?;
                let count = call.small_count("Parameter `numFields` should be greater than 0")?;
                fields = Some(take_words(call, count)?);
            }
            b"NX" => conditions.push(Condition::Unset),
            b"XX" => conditions.push(Condition::Set),
            b"GT" => conditions.push(Condition::Later),
            b"LT" => conditions.push(Condition::Sooner),
            _ => return Err(unknown(word)),
        }
    }
    let fields = fields.ok_or(NO_FIELDS)?;
    conditions.dedup();
    ensure(conditions.len() <= 1, "Multiple condition flags specified")?;
    Ok((fields, conditions.pop()))
}

/// Those of `HGETEX`, and of `HSETEX`, whose fields come with values.
#[derive(Default)]
pub struct Options<'a> {
    pub fields: Args<'a>,
    pub ttl: Option<Ttl>,
    pub must_exist: Option<bool>,
}

impl<'a> Options<'a> {
    pub fn parse(call: &mut Call<'a, '_>, has_values: bool) -> Outcome<Self> {
        let (own_keyword, own_ttl) = if has_values {
            ("KEEPTTL", Ttl::Keep)
        } else {
            ("PERSIST", Ttl::Clear)
        };
        let mut options = Self::default();
        while let Some(word) = call.args.next() {
            match &*Keyword::new(word) {
                b"FIELDS" => {
                    ensure(options.fields.is_empty(), FIELDS_TWICE)?;
                    ensure(!call.args.is_empty(), call.arity_error())?;
                    let count = call.small_count("invalid number of fields")?;
                    options.fields =
                        take_words(call, count.saturating_mul(1 + usize::from(has_values)))?;
                }
                keyword @ (b"FNX" | b"FXX") if has_values => {
                    ensure(
                        options.must_exist.is_none(),
                        "Only one of FXX or FNX arguments can be specified",
                    )?;
                    options.must_exist = Some(keyword == b"FXX");
                }
                keyword if keyword == own_keyword.as_bytes() || Unit::named(keyword).is_some() => {
                    if options.ttl.is_some() {
                        return Err(format!("Only one of EX, PX, EXAT, PXAT or {own_keyword} arguments can be specified").into());
                    }
                    options.ttl = Some(match Unit::named(keyword) {
                        Some(_) if call.args.is_empty() => return Err("missing expire time".into()),
                        Some(unit) => Ttl::Until(parse_deadline(call, unit)?),
                        None => own_ttl,
                    });
                }
                _ => return Err(unknown(word)),
            }
        }
        ensure(!options.fields.is_empty(), NO_FIELDS)?;
        Ok(options)
    }
}
