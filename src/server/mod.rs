//! The program: its arguments, its start, and its end.

mod buffers;
mod connection;
mod durability;
mod grouping;
mod housekeeping;
mod listeners;
mod logging;
mod process;
mod retention;
mod tidying;
mod waiting;
mod wire;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::clients::{ClientHandle, Signal, Socket};
use crate::config::{Config, Loader};
use crate::dispatch::replay::Replayer;
use crate::dispatch::table::CommandTable;
use crate::node::{Condition, Node};
use crate::persist::{self, SystemDisk};
use crate::threads::{self, Progress, Steering};
use listeners::Listeners;

/// Data smaller than this is loaded before the first client is let in, as in Redis.
const LONG_LOAD: u64 = 2 << 20;
const DRAIN_TIME: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(1);
/// Room for Lua's deepest recursion. Only what is used takes memory.
const STACK: usize = 16 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// A Redis-compatible server that specialises in sorted sets, bitmaps and sets of ids.
#[derive(Parser)]
#[command(
    version,
    disable_version_flag = true,
    args_conflicts_with_subcommands = true,
    override_usage = "tallybit [CONFIG_FILE] [--DIRECTIVE VALUE...]...\n       tallybit check FILE",
    after_help = "Examples:\n  tallybit\n  tallybit /etc/redis/redis.conf\n  tallybit --port 7000 --dir data --save \"\" --appendonly yes"
)]
struct Arguments {
    #[command(subcommand)]
    tool: Option<Tool>,
    /// An optional redis.conf, then directives that override it
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    settings: Vec<OsString>,
    /// Print version
    #[arg(short, long, action = clap::ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Tool {
    /// Say what a snapshot or log holds, and where it is damaged
    Check { file: PathBuf },
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.tool {
        Some(Tool::Check { file }) => check(&file),
        None => start(&arguments.settings),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            logging::report_fatal(&error);
            ExitCode::FAILURE
        }
    }
}

fn check(path: &Path) -> Result<(), Failure> {
    let (description, outcome) = persist::check(
        &std::fs::File::open(path).map_err(|error| format!("{}: {error}", path.display()))?,
    );
    print!("{description}");
    outcome.map_err(|fault| format!("{} {fault}", path.display()))?;
    println!("{} is sound.", path.display());
    Ok(())
}

/// Whatever can fail is tried before the process leaves its terminal.
fn start(settings: &[OsString]) -> Result<(), Failure> {
    let mut config = Loader::load(settings)?;
    let entered = config
        .canonicalize_dir()
        .and_then(|()| std::env::set_current_dir(&config.dir));
    entered.map_err(|error| format!("dir {}: {error}", config.dir.display()))?;
    logging::start(&config)?;
    process::abort_on_panic();
    let table = crate::commands::table(&config.renamed_commands)?;
    let listeners = Listeners::bind(&config)?;
    let node = Node::new(config, Arc::new(SystemDisk), table.vocabulary())?;
    let config = node.config();
    node.set_up_tls(&config)?;
    node.set_up_process(&config, None)?;
    node.persistence.prepare(&config)?;
    let _files = process::daemonize(&config)?;
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let steering = (config.threads == 0 && node.threads > 1).then(|| {
        Steering::new(|| Progress {
            commands: node.stats.commands_processed(),
            cpu_time: crate::system::cpu_time().iter().sum(),
        })
    });
    threads::set_up(&mut builder, node.threads, steering);
    let runtime = builder
        .thread_stack_size(STACK)
        .thread_name("serve")
        .on_thread_start(crate::memory::claim_stripe)
        .on_thread_stop(crate::memory::give_up_stripe)
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(serve(node, table, listeners));
    runtime.shutdown_background();
    outcome
}

async fn serve(
    node: &'static Node,
    table: &'static CommandTable,
    listeners: Listeners,
) -> Result<(), Failure> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // By default these end the process. A write past the limit on file size fails instead.
    let _ignored = [
        signal(SignalKind::hangup())?,
        signal(SignalKind::user_defined1())?,
        signal(SignalKind::user_defined2())?,
        signal(SignalKind::from_raw(libc::SIGXFSZ))?,
    ];
    let mut starting = std::pin::pin!(load_and_listen(node, table, listeners));
    let mut has_started = false;
    loop {
        let shut_down = |flags: fn(&Config) -> _| {
            drop(spawn_blocking(move || {
                node.shut_down(flags(&node.config()))
            }))
        };
        tokio::select! {
            biased;
            outcome = &mut starting, if !has_started => has_started = outcome.map(|()| true)?,
            _ = interrupt.recv() => shut_down(|config| config.shutdown_on_sigint),
            _ = terminate.recv() => shut_down(|config| config.shutdown_on_sigterm),
            () = node.ready_to_exit.notified() => break,
        }
    }
    process::tell_supervisor(&node.config(), "STOPPING=1");
    node.clients
        .list()
        .iter()
        .for_each(|client| client.signal(Signal::FINISH));
    let stop = Instant::now() + DRAIN_TIME;
    while node.clients.len() > 0 && Instant::now() < stop {
        tokio::time::sleep(POLL).await;
    }
    tracing::warn!("Tallybit is now ready to exit, bye bye");
    Ok(())
}

async fn load_and_listen(
    node: &'static Node,
    table: &'static CommandTable,
    listeners: Listeners,
) -> Result<(), Failure> {
    tracing::info!(
        "Tallybit {} is starting, with process id {}",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    );
    node.conditions.set(Condition::LOADING, true);
    housekeeping::start(node)?;
    let mut loading = spawn_blocking(move || {
        let mut replayer = Replayer::new(node, table, ClientHandle::new(0, Socket::default()), 0);
        replayer.begin_batch();
        node.persistence.recover(&node.config(), |db, commands| {
            replayer.apply_record(db, commands)
        })?;
        let functions = node
            .keyspace
            .with_all_locks(false, |keys| node.load_stored_functions(keys));
        functions
            .map_err(|error| format!("Cannot load a function library in the data: {error}"))?;
        node.stats.reset();
        node.conditions.set(Condition::LOADING, false);
        Ok::<(), Failure>(())
    });
    let is_long = async {
        while node.persistence.loading.loaded_bytes.load(Relaxed) < LONG_LOAD {
            tokio::time::sleep(POLL).await;
        }
    };
    let is_loaded = tokio::select! {
        biased;
        outcome = &mut loading => outcome?.map(|()| true)?,
        () = is_long => false,
    };
    let addresses = listeners.open(node, table)?;
    if !is_loaded {
        loading.await??;
    }
    threads::spawn(crate::replication::follow_primaries(node, table));
    tracing::info!("Ready to accept connections on {addresses}");
    process::tell_supervisor(&node.config(), "READY=1");
    Ok(())
}
