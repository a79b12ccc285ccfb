//! A row's syntax as a tree, for `COMMAND DOCS` and so for the hints in `redis-cli`.
//!
//! `[...]` is optional, `<...>` is required, `|` separates choices, and capitals are keywords.

use crate::resp::Reply;

const INTEGERS: &str = "bit count cursor db end frequency index1 index2 k length limit milliseconds min-match-len numkeys \
    numlocal numreplicas offset port protover seconds ttl unix-time-milliseconds unix-time-seconds";

#[derive(Clone, Default, PartialEq)]
pub struct Argument {
    name: String,
    kind: &'static str,
    token: Option<&'static str>,
    is_optional: bool,
    is_repeated: bool,
    parts: Vec<Argument>,
}

type Tokens<'a> = std::iter::Peekable<std::slice::Iter<'a, &'static str>>;

pub fn parse(syntax: &'static str) -> Vec<Argument> {
    let mut tokens = Vec::new();
    for word in syntax.split_whitespace() {
        let start = word.len() - word.trim_start_matches(['[', '<']).len();
        let end = word.trim_end_matches([']', '>']).len();
        tokens.extend(
            (0..start)
                .map(|at| &word[at..=at])
                .chain([&word[start..end]])
                .chain((end..word.len()).map(|at| &word[at..=at])),
        );
    }
    sequence(&mut tokens.iter().peekable())
}

fn is_name(token: &str) -> bool {
    token.starts_with(|letter: char| letter.is_ascii_lowercase())
}

fn value(name: &str) -> Argument {
    let kind = match name {
        "key" | "key1" | "key2" | "source" | "destination" => "key",
        _ if INTEGERS.split(' ').any(|known| known == name) => "integer",
        _ => "string",
    };
    Argument {
        name: name.into(),
        kind,
        ..Argument::default()
    }
}

/// One argument that stands for several.
fn join(mut parts: Vec<Argument>, kind: &'static str) -> Argument {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let name = parts
        .iter()
        .map(|part| &part.name[..])
        .collect::<Vec<_>>()
        .join("-");
    Argument {
        name,
        kind,
        parts,
        ..Argument::default()
    }
}

fn sequence(tokens: &mut Tokens) -> Vec<Argument> {
    let mut arguments = Vec::new();
    while let Some(&token) = tokens.next_if(|token| !["]", ">", "|", "..."].contains(token)) {
        let argument = match token {
            "[" | "<" => {
                let mut choices = vec![sequence(tokens)];
                while tokens.next_if_eq(&&"|").is_some() {
                    choices.push(sequence(tokens));
                }
                let is_repeated = tokens.next_if_eq(&&"...").is_some();
                tokens.next();
                // `a b [a b ...]` is one argument that repeats.
                let repeats_last = is_repeated
                    && choices.len() == 1
                    && take_repeated(&mut arguments, &mut choices[0]);
                let group = join(
                    choices
                        .into_iter()
                        .map(|choice| join(choice, "block"))
                        .collect(),
                    "oneof",
                );
                Argument {
                    is_optional: token == "[" && !repeats_last,
                    is_repeated: is_repeated || group.is_repeated,
                    ..group
                }
            }
            _ if is_name(token) => value(token),
            _ => match tokens.next_if(|next| is_name(next)) {
                Some(name) => Argument {
                    token: Some(token),
                    ..value(name)
                },
                None => Argument {
                    name: token.to_lowercase(),
                    kind: "pure-token",
                    token: Some(token),
                    ..Argument::default()
                },
            },
        };
        arguments.push(argument);
    }
    arguments
}

/// If `arguments` ends with the names in `repeated`, moves that end there.
fn take_repeated(arguments: &mut Vec<Argument>, repeated: &mut Vec<Argument>) -> bool {
    let Some(start) = arguments.len().checked_sub(repeated.len()) else {
        return false;
    };
    let matches = arguments[start..]
        .iter()
        .zip(&*repeated)
        .all(|(a, b)| a.name == b.name);
    if matches {
        *repeated = arguments.split_off(start);
    }
    matches
}

pub fn write(reply: &mut Reply, arguments: &[Argument]) {
    reply.array(arguments.len());
    for argument in arguments {
        let flags: Vec<_> = [
            (argument.is_optional, "optional"),
            (argument.is_repeated, "multiple"),
        ]
        .into_iter()
        .filter(|flag| flag.0)
        .collect();
        let display = argument.parts.is_empty().then_some(&argument.name[..]);
        let texts = [
            ("name", Some(&argument.name[..])),
            ("type", Some(argument.kind)),
            ("display_text", display),
            ("token", argument.token),
        ];
        let texts: Vec<_> = texts
            .into_iter()
            .filter_map(|(field, text)| Some([field, text?]))
            .collect();
        reply.map(
            texts.len() + usize::from(!flags.is_empty()) + usize::from(!argument.parts.is_empty()),
        );
        texts
            .as_flattened()
            .iter()
            .for_each(|text| reply.bulk(text));
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|flag| reply.status(flag.1));
        }
        if !argument.parts.is_empty() {
            reply.bulk("arguments");
            write(reply, &argument.parts);
        }
    }
}
