//! Connected clients, as others see and reach them.

mod census;
mod line;
mod mailbox;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Notify;

pub use self::census::Census;
use self::mailbox::Mailbox;
use crate::acl::DEFAULT_USER;
use crate::config::{OutputLimit, OutputLimits};
use crate::resp::{Protocol, Reply};
use crate::system::unix_millis;

bitflags::bitflags! {
    /// What others ask of a client's connection.
    #[derive(Clone, Copy)]
    pub struct Signal: u8 {
        const KILL = 1;
        const MAIL = 2;
        const UNBLOCK_AS_TIMEOUT = 4;
        const UNBLOCK_WITH_ERROR = 8;
        const UNBLOCK_FOR_NEW_ROLE = 16;
        const UNBLOCK = 4 | 8 | 16;
        /// The server is about to exit: send what has been answered, and close.
        const FINISH = 32;
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum PeerKind {
    #[default]
    Unix,
    Loopback,
    Remote,
}

#[derive(Default)]
pub struct Socket {
    pub address: String,
    pub local_address: String,
    pub fd: RawFd,
    pub peer_kind: PeerKind,
}

impl Socket {
    pub fn of_tcp(stream: &TcpStream, peer: SocketAddr) -> std::io::Result<Self> {
        let local = stream.local_addr()?;
        let peer_kind = if peer.ip().to_canonical().is_loopback() {
            PeerKind::Loopback
        } else {
            PeerKind::Remote
        };
        Ok(Self {
            address: peer.to_string(),
            local_address: local.to_string(),
            fd: stream.as_raw_fd(),
            peer_kind,
        })
    }

    pub fn ip(&self) -> &str {
        self.address
            .rsplit_once(':')
            .map_or("", |(ip, _)| ip.trim_matches(['[', ']']))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Normal,
    Monitor,
    Replica,
    Primary,
}

/// What `CLIENT LIST` shows. The connection brings it up to date after each batch of commands.
#[derive(Clone, Default)]
pub struct ClientInfo {
    pub name: String,
    pub lib_name: String,
    pub lib_version: String,
    /// Until it logs in, a client counts as `default`.
    pub user: Option<Vec<u8>>,
    /// While it tracks keys: the connection that gets the news, or 0 for its own.
    pub tracks_to: Option<u64>,
    pub tracks_prefixes: bool,
    pub role: Role,
    pub protocol: Protocol,
    pub db: usize,
    /// By channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    /// The commands and bytes that a transaction has queued.
    pub queued: Option<(usize, usize)>,
    pub watched: usize,
    /// What its watches and subscriptions take, and what its prefixes do.
    pub interest_bytes: usize,
    pub prefix_bytes: usize,
    pub is_blocked: bool,
    pub is_postponed: bool,
    pub no_evict: bool,
    pub no_touch: bool,
    pub last_command: Option<&'static str>,
    pub last_active: i64,
    pub input: usize,
    pub output: usize,
    pub traffic: Traffic,
    pub over_soft_limit_since: Option<i64>,
    /// Its share of [`Clients::memory`].
    counted: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub received: u64,
    pub sent: u64,
    pub commands: u64,
}

/// About what it takes to watch, track or listen to a name: an entry in the client's own table, and
/// one in the server's.
pub fn bytes_of_interest(name: &[u8]) -> usize {
    const ENTRY: usize = 64;
    2 * (ENTRY + name.len())
}

impl ClientInfo {
    pub fn user_name(&self) -> &[u8] {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }

    pub fn redirect_id(&self) -> i64 {
        self.tracks_to.map_or(-1, u64::cast_signed)
    }

    pub fn memory(&self) -> usize {
        size_of::<ClientHandle>()
            + self.input
            + self.output
            + self.interest_bytes
            + self.prefix_bytes
            + self.queued.map_or(0, |(_, bytes)| bytes)
    }

    /// Whether `maxmemory-clients` counts it, and may close it.
    pub fn is_evictable(&self) -> bool {
        !self.no_evict && matches!(self.role, Role::Normal | Role::Monitor)
    }

    /// Whether its output is past the hard limit, or has been past the soft one for too long.
    pub fn breaks(&mut self, limit: OutputLimit, now: i64) -> bool {
        let is_past = |limit| limit > 0 && self.output > limit;
        let is_past_hard = is_past(limit.hard);
        let is_past_soft = is_past(limit.soft);
        self.over_soft_limit_since =
            is_past_soft.then(|| self.over_soft_limit_since.unwrap_or(now));
        is_past_hard
            || self
                .over_soft_limit_since
                .is_some_and(|since| now - since > i64::from(limit.soft_seconds) * 1000)
    }

    /// The limit of a client that is not a replica. A monitor's output is as unbidden as a subscriber's.
    pub fn output_limit(&self, limits: &OutputLimits) -> OutputLimit {
        if self.is_subscriber() || self.role == Role::Monitor {
            limits.pubsub
        } else {
            limits.normal
        }
    }

    pub fn is_subscriber(&self) -> bool {
        self.subscriptions != [0; 3]
    }
}

pub struct ClientHandle {
    pub id: u64,
    pub socket: Socket,
    pub created: i64,
    pub info: Mutex<ClientInfo>,
    pub wake: Arc<Notify>,
    signals: AtomicU8,
    mailbox: Mutex<Mailbox>,
}

impl ClientHandle {
    pub fn new(id: u64, socket: Socket) -> Arc<Self> {
        let created = unix_millis();
        let info = Mutex::new(ClientInfo {
            last_active: created,
            ..ClientInfo::default()
        });
        Arc::new(Self {
            id,
            socket,
            created,
            info,
            wake: Arc::default(),
            signals: AtomicU8::new(0),
            mailbox: Mutex::default(),
        })
    }

    pub fn signal(&self, signal: Signal) {
        self.signal_first(signal);
    }

    /// The same, and says whether that signal was not already waiting.
    pub fn signal_first(&self, signal: Signal) -> bool {
        let before = self.signals.fetch_or(signal.bits(), SeqCst);
        self.wake.notify_one();
        before & signal.bits() == 0
    }

    #[inline]
    pub fn has(&self, signal: Signal) -> bool {
        self.signals.load(SeqCst) & signal.bits() != 0
    }

    /// Clears signals, and returns those of them that were set.
    pub fn take(&self, signals: Signal) -> Signal {
        Signal::from_bits_retain(self.signals.fetch_and(!signals.bits(), SeqCst)) & signals
    }

    pub async fn killed(&self) {
        while !self.has(Signal::KILL) {
            self.wake.notified().await;
        }
    }

    /// Queues a RESP2 message. An array becomes a push for a RESP3 client. A client with more
    /// than `limit` bytes of mail, if that is not zero, is disconnected instead.
    pub fn deliver(&self, message: &Bytes, limit: usize) {
        let is_push = message[0] == b'*' && self.info.lock().protocol == Protocol::Resp3;
        let mut mailbox = self.mailbox.lock();
        if limit > 0 && mailbox.len() > limit {
            return self.signal(Signal::KILL);
        }
        let is_first = mailbox.len() == 0;
        mailbox.push(if is_push { b'>' } else { message[0] }, message);
        // Whoever comes for the first message takes the later ones too.
        if is_first {
            self.signal(Signal::MAIL);
        }
    }

    #[inline(always)]
    pub fn collect_mail(&self, reply: &mut Reply) {
        if self.has(Signal::MAIL) {
            self.empty_mailbox(reply);
        }
    }

    #[inline(never)]
    fn empty_mailbox(&self, reply: &mut Reply) {
        self.take(Signal::MAIL);
        let mail = std::mem::take(&mut *self.mailbox.lock());
        mail.write(reply);
    }
}

/// A client's place in the list, which it leaves when this is dropped.
pub struct Registration(&'static Clients, Arc<ClientHandle>);

impl std::ops::Deref for Registration {
    type Target = Arc<ClientHandle>;

    fn deref(&self) -> &Arc<ClientHandle> {
        &self.1
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.all.lock().remove(&self.1.id);
        let counted = std::mem::take(&mut self.1.info.lock().counted);
        self.0.memory.fetch_sub(counted, Relaxed);
        // Others may still have its handle.
        self.1.signal(Signal::KILL);
    }
}

#[derive(Default)]
pub struct Clients {
    last_id: AtomicU64,
    /// Nobody locks this while holding a client's `info`.
    all: Mutex<BTreeMap<u64, Arc<ClientHandle>>>,
    /// What those take that `maxmemory-clients` may close, as far as they have been counted.
    memory: AtomicUsize,
}

impl Clients {
    pub fn add(&'static self, socket: Socket) -> Registration {
        let client = ClientHandle::new(self.last_id.fetch_add(1, Relaxed) + 1, socket);
        self.all.lock().insert(client.id, client.clone());
        Registration(self, client)
    }

    /// Takes a client's present memory into the total, and returns that if it has grown.
    #[inline]
    pub fn count_memory(&self, info: &mut ClientInfo) -> Option<usize> {
        let memory = if info.is_evictable() {
            info.memory()
        } else {
            0
        };
        let before = std::mem::replace(&mut info.counted, memory);
        if memory < before {
            self.memory.fetch_sub(before - memory, Relaxed);
        }
        (memory > before).then(|| self.memory.fetch_add(memory - before, Relaxed) + memory - before)
    }

    pub fn len(&self) -> usize {
        self.all.lock().len()
    }

    pub fn get(&self, id: u64) -> Option<Arc<ClientHandle>> {
        self.all.lock().get(&id).cloned()
    }

    /// Oldest first, without those that have been killed.
    pub fn list(&self) -> Vec<Arc<ClientHandle>> {
        self.all
            .lock()
            .values()
            .filter(|client| !client.has(Signal::KILL))
            .cloned()
            .collect()
    }
}
