//! Applying the transactions of a log or a primary.

use std::collections::HashSet;
use std::sync::Arc;

use super::admission::refresh;
use super::call::invoke;
use super::caller::{Caller, Nesting, Origin};
use super::catalog::Catalog;
use super::error::echo;
use super::row::{Command, Flags};

use crate::keyspace::{Access, Expired, Key, Ledger, Scope};
use crate::resp::{Args, Limits, Reply, Requests};
use crate::state::{Client, State, Total};
use crate::system::unix_millis;
use crate::text::quoted;

/// Names of skipped commands that are remembered, so that each is logged once.
const MAX_REPORTED: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("the command {0} is not supported")]
    Unsupported(String),
    #[error("the command {0} failed: {1}")]
    Failed(String, String),
    #[error("it is no longer wanted")]
    Unwanted,
}

pub struct Replayer {
    caller: Caller,
    ledger: Ledger,
    reply: Reply,
    requests: Requests,
    reported: HashSet<String>,
}

impl Replayer {
    pub fn new(
        state: &'static State,
        catalog: &'static Catalog,
        client: Arc<Client>,
        db: usize,
    ) -> Self {
        let mut ledger = Ledger::default();
        ledger.db = db;
        let caller = Caller::new(state, catalog, client, Origin::Stream);
        Self {
            caller,
            ledger,
            reply: Reply::default(),
            requests: Requests::default(),
            reported: HashSet::new(),
        }
    }

    /// Call before each batch, since the thread and the time may have changed.
    pub fn begin_batch(&mut self) {
        let state = self.caller.state;
        (self.caller.tally, self.caller.tick, self.ledger.now) =
            (state.stats.own(), state.clock.raw(), unix_millis());
    }

    /// Applies one record of the log. No client is being served yet.
    pub fn apply_record(&mut self, db: usize, commands: &[u8]) -> Result<(), String> {
        if db >= self.caller.config.databases as usize {
            return Err(format!("database {db} is beyond the `databases` setting"));
        }
        self.ledger.db = db;
        let mut requests = std::mem::take(&mut self.requests);
        requests.buffer().extend_from_slice(commands);
        while requests
            .parse(Limits::TRUSTED)
            .map_err(|error| error.to_string())?
        {
            for request in requests.ready() {
                self.apply(std::iter::once(request), false, || true, |_| {})
                    .map_err(|error| error.to_string())?;
            }
            let count = requests.ready().len();
            requests.take(count);
        }
        if !requests.is_idle() {
            return Err("its last command is incomplete".into());
        }
        self.requests = requests;
        Ok(())
    }

    fn resolve(&self, request: Args) -> Option<&'static Command> {
        let catalog = self.caller.catalog;
        let command = catalog
            .resolve(request)
            .or_else(|| catalog.row(request.get(0)?))?;
        let is_data = command.is(Flags::WRITE | Flags::MAY_WRITE)
            || ["select", "ping", "script|load", "script|flush"].contains(&command.name);
        (is_data && command.takes(request.len())).then_some(command)
    }

    /// Applies a transaction if it `is_wanted`, and tells `done` the database that it ends in.
    /// Both are called under its locks. With a command that we lack it applies nothing, unless it
    /// `may_skip`.
    pub fn apply<'a>(
        &mut self,
        transaction: impl Iterator<Item = Args<'a>> + Clone,
        may_skip: bool,
        is_wanted: impl FnOnce() -> bool,
        done: impl FnOnce(usize),
    ) -> Result<(), ReplayError> {
        let name = |request: Args| {
            quoted(
                echo(request.get(0).unwrap_or_default())
                    .to_uppercase()
                    .as_bytes(),
            )
        };
        let commands: smallvec::SmallVec<[_; 2]> = transaction
            .clone()
            .map(|request| self.resolve(request))
            .collect();
        let mut scope = Scope::default();
        (scope.writes, scope.may_unlock) = (true, commands.len() == 1);
        for (command, request) in commands.iter().zip(transaction.clone()) {
            match command {
                Some(command) => self.caller.widen(&mut scope, command, request),
                None if may_skip => overwritten_key(request)
                    .into_iter()
                    .for_each(|key| scope.add(key)),
                None => return Err(ReplayError::Unsupported(name(request))),
            }
        }
        let Self {
            caller,
            ledger,
            reply,
            reported,
            ..
        } = self;
        refresh(caller, ledger);
        ledger.expired = Expired::Kept;
        caller.nesting = Nesting::Transaction;
        let state = caller.state;
        state.keyspace.with_locks(&scope, ledger, |db| {
            if !is_wanted() {
                return Err(ReplayError::Unwanted);
            }
            for (command, request) in commands.into_iter().zip(transaction) {
                match command.map(|command| invoke(command, request, db, reply, caller)) {
                    Some(Ok(())) => {}
                    Some(Err(reason)) if !may_skip => {
                        return Err(ReplayError::Failed(name(request), reason));
                    }
                    _ => {
                        skip(db, request);
                        caller.tally.add(Total::SkippedFromPrimary, 1);
                        if reported.len() < MAX_REPORTED && reported.insert(name(request)) {
                            tracing::warn!(
                                "Skipping {} from the primary, as skip-unsupported-types asks",
                                name(request)
                            );
                        }
                    }
                }
                while let count @ 1.. = reply.pending().len() {
                    reply.consume(count);
                }
            }
            state.settle(db, &caller.config);
            done(db.ledger.db);
            Ok(())
        })
    }
}

/// The key, if any, that a command replaces with a value of a type that we lack.
fn overwritten_key(request: Args<'_>) -> Option<Key<'_>> {
    let at = match &request.get(0)?.to_ascii_lowercase()[..] {
        b"sunionstore" | b"sinterstore" | b"sdiffstore" | b"geosearchstore" | b"restore" => 1,
        b"rename" => 2,
        _ => return None,
    };
    request.get(at).map(Key::new)
}

/// What such a key held before must not live on.
fn skip(db: &mut Access, request: Args) {
    if let Some(key) = overwritten_key(request)
        && db.delete(key)
    {
        db.journal([b"DEL", key.name]);
    }
}
