//! What has to be known about a script before it runs.

use std::sync::Arc;

use super::catalog::Catalog;
use super::client_state::ClientState;
use super::error::{CommandError, Outcome};
use super::key_spec::Extent;
use super::spec::{Command, Flags};
use crate::resp::Args;
use crate::script::{Script, ScriptFlags, ScriptLimits, Sha, Word};

pub const NO_SCRIPT: CommandError =
    CommandError::Coded("NOSCRIPT No matching script. Please use EVAL.");

/// The script that a request names, which is compiled and cached if it is new.
#[inline]
pub fn find<'a>(
    client: &'a mut ClientState,
    command: &Command,
    request: Args,
) -> Outcome<&'a Arc<Script>> {
    let word = request.get(1).unwrap_or_default();
    let by_sha = command.is(Flags::RUNS_SHA);
    let scripts = &client.node.scripts;
    let script = match client.script.take() {
        Some(script)
            if script.is_cached()
                && word
                    == if by_sha {
                        script.sha.digits()
                    } else {
                        &script.source
                    } =>
        {
            script
        }
        _ if by_sha => Sha::parse(word)
            .and_then(|sha| scripts.cache.get(sha))
            .ok_or(NO_SCRIPT)?,
        _ => scripts.load(word, false, ScriptLimits::of(&client.config))?,
    };
    Ok(client.script.insert(script))
}

/// A request's flags. A script that has declared that it does not write is not taken for a writer.
#[inline]
pub fn flags_of(client: &mut ClientState, command: &Command, request: Args) -> Flags {
    let declared = if command.is(Flags::RUNS_FUNCTION) {
        client
            .node
            .scripts
            .functions
            .find(request.get(1).unwrap_or_default())
            .map(|function| function.flags)
    } else if command.is(Flags::RUNS_SCRIPT) {
        find(client, command, request)
            .ok()
            .map(|script| script.flags)
    } else {
        None
    };
    if declared.is_some_and(|flags| flags.contains(ScriptFlags::NO_WRITES)) {
        return command.flags - Flags::MAY_WRITE;
    }
    command.flags
}

/// Whether a script is sure to use no keys but those that it is given.
#[inline]
pub fn keeps_to_its_keys(script: &Script, catalog: &Catalog) -> bool {
    *script.keeps_to_its_keys.get_or_init(|| {
        script.reach.as_ref().is_some_and(|reach| {
            reach
                .calls
                .iter()
                .all(|words| uses_declared_keys(words, catalog))
        })
    })
}

fn uses_declared_keys(words: &[Word], catalog: &Catalog) -> bool {
    let Some(Word::Text(name)) = words.first() else {
        return false;
    };
    let Some(command) = catalog.find(name) else {
        return true;
    };
    if !command.subcommands.is_empty()
        || command.is(Flags::LOCKS_ALL | Flags::VISITS_SHARDS | Flags::KEY_PATTERNS)
    {
        return false;
    }
    let has_rest = words.last() == Some(&Word::Rest);
    command.keys.iter().all(|keys| {
        let end = match keys.extent {
            Extent::Fixed(count) => keys.start + count,
            Extent::AllBut(count) if !has_rest => words.len().saturating_sub(count),
            _ => return false,
        };
        (keys.start..end).step_by(keys.step).all(|position| {
            words
                .get(position)
                .map_or(!has_rest, |word| *word == Word::DeclaredKey)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::key_spec::{CHANGE, keys_from, rights};
    use crate::dispatch::spec::Group;
    use crate::dispatch::table::{CommandTable, Family, rows};
    use crate::script::Scripts;

    #[test]
    fn only_a_script_that_cannot_reach_other_keys_counts_as_keeping_to_its_own() {
        const FAMILY: Family = Family {
            group: Group::NONE,
            rows: &[rows! {
                "set" -3 [WRITE] [CHANGE] |_| Ok(()), "" "";
                "del" -2 [WRITE] [keys_from(1, rights!(RM))] |_| Ok(()), "" "";
                "keys" 2 [LOCKS_ALL] [] |_| Ok(()), "" "";
            }],
        };
        let catalog = &CommandTable::new(&[FAMILY], &[]).unwrap().catalog;
        let scripts = Scripts::new(|_| {});
        let keeps = |source: &str| {
            keeps_to_its_keys(
                &scripts
                    .load(
                        source.as_bytes(),
                        false,
                        ScriptLimits::of(&crate::config::Config::with_defaults()),
                    )
                    .unwrap(),
                catalog,
            )
        };
        for source in [
            "return 1",
            "return redis.call('SET', KEYS[1], ARGV[1])",
            "local key, call = KEYS[1], redis.pcall if ARGV[1] then call('set', key, tonumber(ARGV[2])) end",
            "for i = 1, #KEYS do redis.call('del', KEYS[i], KEYS[1]) end return redis.status_reply('OK')",
            "for _, v in ipairs(ARGV) do redis.call('set', KEYS[1], v .. 'x', unpack(ARGV)) end return {1, 2}",
        ] {
            assert!(keeps(source), "{source}");
        }
        for source in [
            "redis.call('set', 'k', 1)",
            "redis.call('set', KEYS[1] .. ':x', 1)",
            "redis.call(ARGV[1], KEYS[1], 1)",
            "redis.call('del', KEYS[1], ARGV[1])",
            "redis.call('del', KEYS[1], unpack(ARGV))",
            "redis.call('set', unpack(ARGV))",
            "redis.call('keys', '*')",
            "local k = KEYS[1] if ARGV[1] then k = 'other' end redis.call('set', k, 1)",
            "local k = KEYS[1] for i = 1, 2 do redis.call('set', k, 1) k = 'other' end",
            "redis.call('set', KEYS[1] or 'other', 1)",
            "KEYS[1] = 'other' redis.call('set', KEYS[1], 1)",
            "table.insert(KEYS, 'other') redis.call('set', KEYS[1], 1)",
            "pcall(redis.call, 'set', 'k', 1)",
            "local t = {redis.call} t[1]('set', 'k', 1)",
            "local t = {} t.f = redis.call t.f('set', 'k', 1)",
            "(ARGV[1] and redis.call or tostring)('set', 'k', 1)",
            "redis[ARGV[1]]('set', 'k', 1)",
            "for _ in redis.call, 'del', 'k' do end",
            "_G.redis.call('set', 'k', 1)",
            "loadstring(ARGV[1])()",
            "local function f() redis.call('set', 'k', 1) end f()",
        ] {
            assert!(!keeps(source), "{source}");
        }
    }
}
