//! The expressions of `BITQUERY`, and reading them from text.

use std::ops::Range;

const LONGEST_TEXT: usize = 64 * 1024;
const DEEPEST: usize = 64;
/// Ranges let a short text name very many operands, and each costs time on every page.
const MOST_OPERANDS: usize = 1 << 20;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ExpressionError {
    #[error("ERR the expression is longer than {LONGEST_TEXT} bytes")]
    TooLong,
    /// The position counts bytes from 1.
    #[error("ERR bad expression at position {0}: {1}")]
    At(usize, String),
}

pub enum Expression {
    /// Counted from 0.
    Key(usize),
    Not(Box<Self>),
    Apply(Function, Vec<Self>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    All,
    Any,
    Odd,
    AtLeast(usize),
    Streak(usize),
}

/// The binary operators, loosest first.
const OPERATORS: [(&str, Function); 3] = [
    ("or", Function::Any),
    ("xor", Function::Odd),
    ("and", Function::All),
];

type Parsed<T = Expression> = Result<T, ExpressionError>;

impl Expression {
    pub fn parse(text: &[u8], keys: usize) -> Parsed {
        if text.len() > LONGEST_TEXT {
            return Err(ExpressionError::TooLong);
        }
        let mut parser = Parser {
            text,
            token: 0..0,
            keys,
            depth: 0,
            operands: 0,
        };
        parser.advance();
        let expression = parser.binary(0)?;
        if !parser.token.is_empty() {
            return parser.fail("expected and, xor, or, or the end");
        }
        Ok(expression)
    }

    /// How many times it names a key.
    pub fn operands(&self) -> usize {
        match self {
            Self::Key(_) => 1,
            Self::Not(inner) => inner.operands(),
            Self::Apply(_, list) => list.iter().map(Self::operands).sum(),
        }
    }
}

struct Parser<'a> {
    text: &'a [u8],
    /// The next word or sign. It is empty at the end.
    token: Range<usize>,
    keys: usize,
    depth: usize,
    operands: usize,
}

impl Parser<'_> {
    fn advance(&mut self) {
        let rest = self.text[self.token.end..].trim_ascii_start();
        let len = match rest {
            [] => 0,
            [b'.', b'.', ..] => 2,
            _ => rest
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric())
                .count()
                .max(1),
        };
        let start = self.text.len() - rest.len();
        self.token = start..start + len;
    }

    fn fail<T>(&self, reason: impl Into<String>) -> Parsed<T> {
        Err(ExpressionError::At(self.token.start + 1, reason.into()))
    }

    fn is(&self, word: &str) -> bool {
        self.text[self.token.clone()].eq_ignore_ascii_case(word.as_bytes())
    }

    fn accept(&mut self, word: &str) -> bool {
        let is_next = self.is(word);
        if is_next {
            self.advance();
        }
        is_next
    }

    fn expect(&mut self, sign: &str) -> Parsed<()> {
        if self.accept(sign) {
            Ok(())
        } else {
            self.fail(format!("expected '{sign}'"))
        }
    }

    /// The token as a number, after so many letters.
    fn number(&self, letters: usize) -> Option<usize> {
        let digits = self.text[self.token.clone()].get(letters..)?;
        str::from_utf8(digits).ok()?.parse().ok()
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST {
            return self.fail(format!("it is nested more than {DEEPEST} levels deep"));
        }
        self.depth += 1;
        self.advance();
        let expression = parse(self)?;
        self.depth -= 1;
        Ok(expression)
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(&(word, function)) = OPERATORS.get(level) else {
            return self.unary();
        };
        let mut list = vec![self.binary(level + 1)?];
        while self.accept(word) {
            list.push(self.binary(level + 1)?);
        }
        Ok(if list.len() == 1 {
            list.remove(0)
        } else {
            Expression::Apply(function, list)
        })
    }

    fn unary(&mut self) -> Parsed {
        if self.is("not") {
            self.nested(|parser| Ok(Expression::Not(Box::new(parser.unary()?))))
        } else if self.is("(") {
            self.nested(|parser| {
                let inner = parser.binary(0)?;
                parser.expect(")")?;
                Ok(inner)
            })
        } else if self.is("any") {
            self.nested(|parser| parser.call(Function::Any))
        } else if self.is("all") {
            self.nested(|parser| parser.call(Function::All))
        } else if self.is("atleast") {
            self.nested(|parser| parser.counted_call(Function::AtLeast))
        } else if self.is("streak") {
            self.nested(|parser| parser.counted_call(Function::Streak))
        } else {
            self.key().map(Expression::Key)
        }
    }

    fn is_at_key(&self) -> bool {
        matches!(
            self.text[self.token.clone()],
            [b'k' | b'K', b'0'..=b'9', ..]
        )
    }

    fn key(&mut self) -> Parsed<usize> {
        if !self.is_at_key() {
            return self.fail("expected a key such as k1, a function, not, or '('");
        }
        let Some(number) = self
            .number(1)
            .filter(|number| (1..=self.keys).contains(number))
        else {
            return self.fail(format!("the keys are k1 to k{}", self.keys));
        };
        self.operands += 1;
        self.advance();
        Ok(number - 1)
    }

    fn call(&mut self, function: Function) -> Parsed {
        self.expect("(")?;
        Ok(Expression::Apply(function, self.list()?))
    }

    fn counted_call(&mut self, function: fn(usize) -> Function) -> Parsed {
        self.expect("(")?;
        let position = self.token.start + 1;
        let Some(count) = self.number(0) else {
            return self.fail("expected a count");
        };
        self.advance();
        self.expect(",")?;
        let list = self.list()?;
        if !(1..=list.len()).contains(&count) {
            let reason = format!(
                "the count must be from 1 to {}, the length of the list",
                list.len()
            );
            return Err(ExpressionError::At(position, reason));
        }
        Ok(Expression::Apply(function(count), list))
    }

    /// Up to and including the closing parenthesis.
    fn list(&mut self) -> Parsed<Vec<Expression>> {
        let mut list = Vec::new();
        loop {
            if self.is_at_key()
                && self.text[self.token.end..]
                    .trim_ascii_start()
                    .starts_with(b"..")
            {
                list.extend(self.range()?.map(Expression::Key));
            } else {
                list.push(self.binary(0)?);
            }
            if self.accept(")") {
                return Ok(list);
            } else if !self.accept(",") {
                return self.fail("expected ',' or ')'");
            }
        }
    }

    fn range(&mut self) -> Parsed<Range<usize>> {
        let position = self.token.start + 1;
        let first = self.key()?;
        self.advance();
        let last = self.key()?;
        if last < first {
            return Err(ExpressionError::At(
                position,
                "the range runs backwards".into(),
            ));
        }
        self.operands += last - first;
        if self.operands > MOST_OPERANDS {
            return Err(ExpressionError::At(
                position,
                format!("it has more than {MOST_OPERANDS} operands"),
            ));
        }
        Ok(first..last + 1)
    }
}
