//! Applying the transactions of a log or a primary.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::call::Handler;
use super::client_state::{ClientState, Nesting, Origin};
use super::error::echo;
use super::execute::invoke;
use super::locking::add_to_scope;
use super::spec::{Command, Flags, Resolved};
use super::table::CommandTable;
use crate::clients::ClientHandle;
use crate::keyspace::{Expired, Key, KeyContext, LockedKeys, Scope};
use crate::metrics::Total;
use crate::node::Node;
use crate::resp::{Args, BatchWords, Limits, Reply, Requests};
use crate::system::unix_millis;
use crate::text::{for_log, quoted};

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

/// Where a transaction has left the stream.
pub struct Applied {
    pub db: usize,
    /// Whether any Redis could have applied it.
    pub is_portable: bool,
}

pub struct Replayer {
    client: ClientState,
    handlers: &'static [Handler],
    context: KeyContext,
    reply: Reply,
    requests: Requests,
    reported: HashSet<String>,
}

fn name_of(request: Args) -> String {
    quoted(
        echo(request.get(0).unwrap_or_default())
            .to_uppercase()
            .as_bytes(),
    )
}

fn belongs_in_a_stream(command: &Command) -> bool {
    command.is(Flags::JOURNALS)
        || ["select", "ping", "script|load", "script|flush"].contains(&command.name)
}

impl Replayer {
    pub fn new(
        node: &'static Node,
        table: &'static CommandTable,
        handle: Arc<ClientHandle>,
        db: usize,
    ) -> Self {
        let mut context = KeyContext::default();
        context.settings.db_index = db;
        context.settings.expired = Expired::Kept;
        context.settings.skips_lanes = true;
        let mut client = ClientState::new(node, &table.catalog, handle, Origin::Stream);
        client.nesting = Nesting::Transaction;
        Self {
            client,
            handlers: &table.handlers,
            context,
            reply: Reply::default(),
            requests: Requests::default(),
            reported: HashSet::new(),
        }
    }

    /// Call before each batch, since the thread and the time may have changed.
    pub fn begin_batch(&mut self) {
        self.client.stats = self.client.node.stats.own();
        self.client.tick = self.client.node.clock.ticks();
        self.context.settings.now = unix_millis();
    }

    /// Applies one record of the log. No client is being served yet.
    pub fn apply_record(&mut self, db: usize, commands: &[u8]) -> Result<(), String> {
        if db >= self.client.config.databases as usize {
            return Err(format!("database {db} is beyond the `databases` setting"));
        }
        self.context.settings.db_index = db;
        let mut requests = std::mem::take(&mut self.requests);
        requests.buffer().extend_from_slice(commands);
        while requests
            .parse(Limits::TRUSTED)
            .map_err(|error| error.to_string())?
        {
            let mut words = BatchWords::default();
            let ready = requests.ready(&mut words);
            let count = ready.len();
            for request in ready {
                // Some logs of version 1 have a `REPLICAOF`, which changes no data.
                if !matches!(request.get(0), Some(b"replicaof" | b"slaveof")) {
                    self.apply(
                        std::iter::once(request),
                        self.client.config.skip_unsupported_types,
                        || true,
                        |_| {},
                    )
                    .map_err(|error| error.to_string())?;
                }
            }
            drop(words);
            requests.take(count);
        }
        if !requests.is_idle() {
            return Err("its last command is incomplete".into());
        }
        self.requests = requests;
        Ok(())
    }

    fn resolve(&mut self, request: Args) -> Option<&'static Command> {
        let catalog = self.client.catalog;
        let command = match catalog.resolve(request) {
            Some(command) => command,
            None => {
                // A Redis with this server's renames would not know it by this name.
                let command = catalog.row(request.get(0)?)?;
                self.client.has_run_native = true;
                command
            }
        };
        (belongs_in_a_stream(command) && command.takes(request.len())).then_some(command)
    }

    /// Applies a transaction if it `is_wanted`, and tells `done`. Both are called under its locks.
    /// With a command that we lack it applies nothing, unless it `may_skip`.
    pub fn apply<'a>(
        &mut self,
        transaction: impl Iterator<Item = Args<'a>> + Clone,
        may_skip: bool,
        is_wanted: impl FnOnce() -> bool,
        done: impl FnOnce(Applied),
    ) -> Result<(), ReplayError> {
        self.client.has_run_native = false;
        self.client.refresh(&mut self.context.settings);
        let commands: SmallVec<[_; 2]> = transaction
            .clone()
            .map(|request| self.resolve(request))
            .collect();
        let mut scope = Scope::default();
        scope.writes = true;
        scope.may_unlock = commands.len() == 1;
        for (command, request) in commands.iter().zip(transaction.clone()) {
            match command {
                Some(command) => add_to_scope(
                    &mut scope,
                    &mut self.client,
                    &Resolved::new(command, request),
                ),
                None if may_skip => request.after(1).for_each(|word| scope.add(Key::new(word))),
                None => return Err(ReplayError::Unsupported(name_of(request))),
            }
        }
        let Self {
            client,
            handlers,
            context,
            reply,
            reported,
            ..
        } = self;
        let node = client.node;
        node.keyspace.with_locks_as(&mut scope, context, |keys| {
            if !is_wanted() {
                return Err(ReplayError::Unwanted);
            }
            for (command, request) in commands.into_iter().zip(transaction) {
                let outcome = match command {
                    Some(command) if may_skip && lacks_source(keys, command, request) => {
                        Err("its source is missing".into())
                    }
                    Some(command) => invoke(
                        handlers,
                        &Resolved::new(command, request),
                        keys,
                        reply,
                        client,
                    )
                    .map_err(|error| error.to_string()),
                    None => Err("it is not supported".into()),
                };
                reply.reset(reply.protocol);
                if let Err(reason) = outcome {
                    if !(may_skip && skip(keys, command, request)) {
                        return Err(ReplayError::Failed(name_of(request), for_log(reason)));
                    }
                    client.stats.add(Total::SkippedFromPrimary, 1);
                    if reported.len() < MAX_REPORTED && reported.insert(name_of(request)) {
                        tracing::warn!(
                            "Skipping {} from the primary, as skip-unsupported-types asks",
                            name_of(request)
                        );
                    }
                }
            }
            node.commit_and_notify(keys, &client.config);
            if std::mem::take(&mut client.must_save) {
                node.persistence.saving.schedule();
            }
            done(Applied {
                db: keys.settings.db_index,
                is_portable: !client.has_run_native,
            });
            Ok(())
        })
    }
}

/// Whether a command moves or copies a key that the primary has, and that was skipped here.
fn lacks_source(keys: &mut LockedKeys, command: &Command, request: Args) -> bool {
    matches!(command.name, "copy" | "rename" | "renamenx")
        && request
            .get(1)
            .is_some_and(|name| keys.peek(Key::new(name)).is_none())
}

/// The database that a `COPY` names.
fn destination_db(request: Args) -> Option<u64> {
    let options = request.after(3).zip(request.after(4));
    let (_, number) = options
        .filter(|(word, _)| word.eq_ignore_ascii_case(b"DB"))
        .last()?;
    crate::text::parse_digits(number)
}

/// Passes over a command that cannot be applied. The key that it would have replaced is deleted, so
/// a key here is either missing or right. Returns `false` if that cannot be made sure of.
fn skip(keys: &mut LockedKeys, command: Option<&Command>, request: Args) -> bool {
    let name = request.get(0).unwrap_or_default().to_ascii_lowercase();
    let mut db = keys.settings.db_index;
    let replaced = match command.map_or(&name[..], |command| command.name.as_bytes()) {
        b"restore" | b"restore-asking" => request.get(1),
        b"rename" | b"renamenx" => request.get(2),
        b"copy" => {
            if let Some(number) = destination_db(request) {
                db = number as usize;
            }
            request.get(2)
        }

        // On the primary an unknown command has changed its first key, which we must not have.
        _ => {
            return command.is_none()
                && request
                    .get(1)
                    .is_none_or(|name| keys.peek(Key::new(name)).is_none());
        }
    };
    if let Some(key) = replaced.map(Key::new)
        && db <= usize::from(u16::MAX)
    {
        keys.in_db(db, |keys| {
            if keys.delete(key) {
                keys.journal([b"DEL", key.name]);
            }
        });
    }
    true
}
