//! Listening sockets, and letting clients in.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use socket2::{Domain, SockAddr, SockRef, TcpKeepalive, Type};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream, UnixListener};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use crate::acl::{Denial, Reason};
use crate::clients::{PeerKind, Registration, Socket};
use crate::config::{CertificateUser, Config};
use crate::dispatch::table::CommandTable;
use crate::metrics::Total;
use crate::node::Node;
use crate::threads;
use crate::transport::{self, Stream};

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LAST_BACKOFF: Duration = Duration::from_millis(250);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const PROTECTED: &str = "-DENIED Redis is running in protected mode because protected mode is enabled and no password is \
    set for the default user. In this mode connections are only accepted from the loopback interface. To accept others, \
    set requirepass, or set protected-mode to no and make sure that the server cannot be reached from the internet.\r\n";

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("Could not listen on {0}: {1}")]
    Bind(String, io::Error),
    #[error("There is nothing to listen on: set port, tls-port or unixsocket")]
    Nowhere,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tcp,
    Tls,
    Unix,
}

/// Sockets that have their addresses, and do not yet take connections.
pub struct Listeners(Vec<(socket2::Socket, String, Kind)>);

fn bind_tcp(host: &str, port: u16, mark: u32) -> io::Result<(socket2::Socket, SocketAddr)> {
    let host = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        host => host,
    };
    let address = (host, port)
        .to_socket_addrs()?
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if mark > 0 {
        socket.set_mark(mark)?;
    }
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into()).map(|()| (socket, address))
}

fn bind_unix(path: &Path, mode: u32) -> io::Result<socket2::Socket> {
    // Only a socket that nobody answers on is left over from an earlier run.
    if path
        .metadata()
        .is_ok_and(|file| file.file_type().is_socket())
        && std::os::unix::net::UnixStream::connect(path).is_err()
    {
        std::fs::remove_file(path)?;
    }
    let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    if mode != 0 {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
    }
    Ok(socket)
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self, ListenError> {
        let mut sockets = Vec::new();
        for (port, kind) in [(config.port, Kind::Tcp), (config.tls_port, Kind::Tls)]
            .into_iter()
            .filter(|(port, _)| *port > 0)
        {
            for name in &config.bind.0 {
                let host = name.trim_start_matches('-');
                match bind_tcp(host, port as u16, config.socket_mark_id) {
                    Ok((socket, address)) => {
                        let name =
                            format!("{address}{}", if kind == Kind::Tls { " (TLS)" } else { "" });
                        sockets.push((socket, name, kind));
                    }
                    Err(error) if host != name && error.kind() != ErrorKind::AddrInUse => {
                        tracing::debug!("Not listening on {host}: {error}")
                    }
                    Err(error) => return Err(ListenError::Bind(format!("{host}:{port}"), error)),
                }
            }
        }
        if !config.unixsocket.as_os_str().is_empty() {
            let name = config.unixsocket.display().to_string();
            let socket = bind_unix(&config.unixsocket, config.unixsocketperm.0)
                .map_err(|error| ListenError::Bind(name.clone(), error))?;
            sockets.push((socket, name, Kind::Unix));
        }
        if sockets.is_empty() {
            Err(ListenError::Nowhere)
        } else {
            Ok(Self(sockets))
        }
    }

    /// Starts accepting, and returns the addresses.
    pub fn open(
        self,
        node: &'static Node,
        table: &'static CommandTable,
    ) -> Result<String, ListenError> {
        let names: Vec<_> = self.0.iter().map(|(_, name, _)| name.clone()).collect();
        for (socket, name, kind) in self.0 {
            let keepalive = node.config().tcp_keepalive;
            Door {
                node,
                table,
                keepalive,
            }
            .open(socket, &name, kind)
            .map_err(|error| ListenError::Bind(name, error))?;
        }
        Ok(names.join(", "))
    }
}

#[derive(Clone, Copy)]
struct Door {
    node: &'static Node,
    table: &'static CommandTable,
    /// `tcp-keepalive` as it was when the door opened.
    keepalive: u32,
}

/// Has the kernel probe a peer that is silent for so many seconds, or with 0 never.
fn keep_alive(socket: SockRef, seconds: u32) -> io::Result<()> {
    /// Linux takes no more.
    const LONGEST: u32 = 32_767;
    if seconds == 0 {
        return socket.set_keepalive(false);
    }
    let seconds = u64::from(seconds.min(LONGEST));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new()
            .with_time(Duration::from_secs(seconds))
            .with_interval(Duration::from_secs(seconds.div_ceil(3)))
            .with_retries(3),
    )
}

/// Out of file descriptors, for example, accepting slows down until clients leave.
async fn accept<T, F: Future<Output = io::Result<T>>>(attempt: impl Fn() -> F) -> T {
    let mut backoff = FIRST_BACKOFF;
    loop {
        match attempt().await {
            Ok(accepted) => return accepted,
            Err(error) if backoff == FIRST_BACKOFF => {
                tracing::warn!("Could not accept a connection: {error}")
            }
            Err(_) => {}
        }
        sleep(backoff).await;
        backoff = LAST_BACKOFF.min(backoff * 2);
    }
}

impl Door {
    fn open(self, socket: socket2::Socket, name: &str, kind: Kind) -> io::Result<()> {
        if kind != Kind::Unix {
            socket.set_tcp_nodelay(true)?;
            keep_alive((&socket).into(), self.keepalive)?;
        }
        socket.listen(self.node.config().tcp_backlog.cast_signed())?;
        socket.set_nonblocking(true)?;
        match kind {
            Kind::Tcp | Kind::Tls => {
                threads::spawn(self.accept_tcp(TcpListener::from_std(socket.into())?, kind))
            }
            Kind::Unix => threads::spawn(
                self.accept_unix(UnixListener::from_std(socket.into())?, format!("{name}:0")),
            ),
        };
        Ok(())
    }

    async fn accept_tcp(self, listener: TcpListener, kind: Kind) {
        loop {
            let (stream, peer) = accept(|| listener.accept()).await;
            // This fails only for a client that has already left.
            let Ok(socket) = self.describe(&stream, peer) else {
                continue;
            };
            let client = self.node.clients.add(socket);
            if kind == Kind::Tcp {
                self.admit(client, Box::new(stream));
                continue;
            }
            let tls = self
                .node
                .tls
                .read()
                .clone()
                .expect("TLS is set up before its port is opened");
            threads::spawn(async move {
                match timeout(HANDSHAKE_TIME, tls.accept(stream))
                    .await
                    .unwrap_or_else(|late| Err(late.into()))
                {
                    Ok(stream) => {
                        if self.node.config().tls_auth_clients_user == CertificateUser::CommonName
                            && let Some(name) = transport::common_name(stream.get_ref().1)
                        {
                            self.log_in(&client, name);
                        }
                        self.admit(client, Box::new(stream));
                    }
                    Err(error) => tracing::warn!(
                        "The TLS handshake with {} failed: {error}",
                        client.socket.address
                    ),
                }
            });
        }
    }

    /// A client whose certificate names no user goes on as any other does.
    fn log_in(self, client: &Registration, name: Vec<u8>) {
        if self
            .node
            .users
            .find(&name)
            .is_some_and(|user| user.is_enabled)
        {
            client.info.lock().user = Some(name);
        } else {
            self.node.deny(
                Denial {
                    reason: Reason::Certificate,
                    context: "toplevel",
                    object: name.clone(),
                    user: name,
                },
                client,
            );
        }
    }

    /// A socket has its listener's settings, so only a later change of `tcp-keepalive` takes any work.
    fn describe(self, stream: &TcpStream, peer: SocketAddr) -> io::Result<Socket> {
        let keepalive = self.node.config().tcp_keepalive;
        if keepalive != self.keepalive {
            keep_alive(stream.into(), keepalive)?;
        }
        Socket::of_tcp(stream, peer)
    }

    async fn accept_unix(self, listener: UnixListener, address: String) {
        loop {
            let (stream, _) = accept(|| listener.accept()).await;
            let socket = Socket {
                address: address.clone(),
                local_address: address.clone(),
                fd: stream.as_raw_fd(),
                peer_kind: PeerKind::Unix,
            };
            self.admit(self.node.clients.add(socket), Box::new(stream));
        }
    }

    fn admit(self, client: Registration, mut stream: Stream) {
        let config = self.node.config();
        let stats = self.node.stats.own();
        let refusal = if self.node.clients.len() > config.maxclients as usize {
            "-ERR max number of clients reached\r\n"
        } else if config.protected_mode
            && self.node.users.is_open()
            && client.socket.peer_kind == PeerKind::Remote
        {
            PROTECTED
        } else {
            stats.add(Total::Connections, 1);
            tracing::debug!("Accepted {}", client.socket.address);
            threads::spawn(Connection::new(self.node, self.table, client, stream).serve());
            return;
        };
        stats.add(Total::RejectedConnections, 1);
        threads::spawn(async move {
            if stream.write_all(refusal.as_bytes()).await.is_ok() {
                super::wire::close_gently(&mut stream).await;
            }
        });
    }
}
