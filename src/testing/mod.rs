//! **Unstable.** What the project's own program, benchmarks and fuzz targets need. Any release may
//! change or remove any of it.

mod reference;

use std::sync::Arc;

pub use crate::config::Packing;
pub use crate::resp::{Limits, Requests, encode_command};
pub use crate::server::main;
pub use crate::types::string::{BitOp, Sources, Str, kernels};
pub use crate::types::zset::{End, Member, SortedSet};

use crate::clients::{ClientHandle, Socket};
use crate::config::Config;
use crate::dispatch::session::Session;
use crate::dispatch::table::CommandTable;
use crate::node::Node;
use crate::persist::SystemDisk;
use crate::resp::Reply;

fn table() -> &'static CommandTable {
    crate::commands::table(&[]).expect("there are no renames")
}

/// The text of `docs/commands.md`.
pub fn command_reference() -> String {
    reference::reference(&table().catalog)
}

/// A server with the default settings, and without sockets or background work.
#[derive(Clone, Copy)]
pub struct Engine(&'static Node, &'static CommandTable);

impl Default for Engine {
    fn default() -> Self {
        let table = table();
        Self(
            Node::new(
                Config::with_defaults(),
                Arc::new(SystemDisk),
                table.vocabulary(),
            )
            .expect("the defaults are valid"),
            table,
        )
    }
}

impl Engine {
    /// Journals writes from now on, as for a replica that never falls behind.
    pub fn keep_backlog(self) {
        let journal = &self.0.keyspace.journal;
        self.0
            .keyspace
            .with_all_locks(false, |_| drop(journal.follow_from_now(false)));
        journal.limit_backlog(self.0.config().repl_backlog_size.0, 0);
    }

    /// A client: a function from whole requests to their replies.
    pub fn connect(self) -> impl FnMut(&[u8]) -> Vec<u8> + Send {
        let mut session = Session::new(self.0, self.1, ClientHandle::new(0, Socket::default()));
        let mut requests = Requests::default();
        move |input| {
            let mut reply = Reply::default();
            requests.buffer().extend_from_slice(input);
            while session.run(&mut requests, &mut reply, usize::MAX) == Ok(true) {
                session.take_interruption();
            }
            reply.into_bytes()
        }
    }
}

/// Each of these takes any bytes at all, and must not panic.
#[cfg(fuzzing)]
pub mod fuzzing {
    use super::*;
    use crate::config::{Directive, Loader, rewrite};
    use crate::dispatch::replay::Replayer;
    use crate::journal::record;

    use crate::persist::memory_disk::MemoryDisk;
    use crate::persist::{Disk, File, check, read_records};
    use crate::rdb::{dump, parse_dump};

    /// A config that loads must come back from a rewrite unchanged.
    pub fn config(text: &[u8]) {
        let load = |text: &[u8]| {
            let mut loader = Loader::default();
            loader
                .read_text(text, "fuzz.conf".as_ref())
                .map(|()| loader.finish())
        };
        if let Ok(config) = load(text) {
            let reread = load(&rewrite(text, &config, &[])).expect("a rewritten file loads");
            Directive::all().for_each(|directive| {
                assert_eq!(
                    directive.get(&reread),
                    directive.get(&config),
                    "{}",
                    directive.name()
                )
            });
        }
    }

    fn in_memory(bytes: &[u8]) -> Arc<dyn File> {
        let disk = MemoryDisk::default();
        let path = "file".as_ref();
        disk.put(path, bytes);
        disk.open(path, false)
            .expect("it cannot fail")
            .expect("it is there")
    }

    /// Reads a snapshot or a log to its end.
    pub fn file(bytes: &[u8]) {
        _ = check(&*in_memory(bytes));
    }

    /// Runs a script, and kills it if it is slow. It may not write, so it can be killed.
    pub fn script(engine: Engine, source: &[u8], argument: &[u8]) {
        static KILLER: std::sync::Once = std::sync::Once::new();
        KILLER.call_once(|| {
            engine.connect()(b"CONFIG SET busy-reply-threshold 20 script-memory-limit 16mb\r\n");
            std::thread::spawn(move || {
                loop {
                    _ = engine.0.scripts.watchdog.kill();
                    std::thread::sleep(std::time::Duration::from_millis(10));
                }
            });
        });
        let mut request = Vec::new();
        encode_command(&mut request, [b"EVAL_RO", source, b"0", argument]);
        assert!(!engine.connect()(&request).is_empty());
    }

    /// Makes a record of each of `transactions`, and replays them on an emptied server.
    pub fn log<'a>(engine: Engine, transactions: impl Iterator<Item = &'a [u8]>) {
        let mut records = Vec::new();
        record::append(&mut records, 0, b"FLUSHALL\r\n");
        transactions.for_each(|commands| record::append(&mut records, 0, commands));
        record::seal(&mut records);
        let mut replayer = Replayer::new(
            engine.0,
            engine.1,
            ClientHandle::new(0, Socket::default()),
            0,
        );
        replayer.begin_batch();
        _ = read_records(&*in_memory(&records), 0, &|_| {}, |db, commands| {
            replayer.apply_record(db, commands)
        });
    }

    /// A payload that restores must dump to one that restores as well.
    pub fn payload(bytes: &[u8]) {
        if let Ok(value) = parse_dump(bytes, Packing::default()) {
            let restored =
                parse_dump(&dump(value.view()), Packing::default()).expect("a dump restores");
            assert_eq!(restored.view().len(), value.view().len());
        }
    }
}
