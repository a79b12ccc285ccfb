//! Connections under TLS, or without it.

mod ciphers;
mod tls;

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpSocket, TcpStream, UnixStream, lookup_host};

use crate::config::{Config, Endpoint};
pub use tls::{Acceptor, TlsError, common_name, connector};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {
    /// Whether shutting it down sends a message that merely closing it would not.
    fn has_goodbye(&self) -> bool {
        true
    }
}

impl Duplex for TcpStream {
    fn has_goodbye(&self) -> bool {
        false
    }
}

impl Duplex for UnixStream {
    fn has_goodbye(&self) -> bool {
        false
    }
}

impl Duplex for tokio_rustls::server::TlsStream<TcpStream> {}

impl Duplex for tokio_rustls::client::TlsStream<TcpStream> {}

pub type Stream = Box<dyn Duplex>;

async fn connect_from(source: IpAddr, to: &Endpoint) -> io::Result<TcpStream> {
    let mut addresses = lookup_host((&*to.host, to.port)).await?;
    let address = addresses
        .find(|address| address.is_ipv4() == source.is_ipv4())
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    let socket = if source.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.bind(SocketAddr::new(source, 0))?;
    socket.connect(address).await
}

/// Connects to another server. Also returns what `describe` says of the socket.
pub async fn connect<T>(
    config: &Config,
    to: &Endpoint,
    uses_tls: bool,
    describe: impl FnOnce(&TcpStream) -> io::Result<T>,
) -> io::Result<(Stream, T)> {
    let tcp = match config.bind_source_addr {
        Some(source) => connect_from(source, to).await?,
        None => TcpStream::connect((&*to.host, to.port)).await?,
    };
    tcp.set_nodelay(true)?;
    let description = describe(&tcp)?;
    if !uses_tls {
        return Ok((Box::new(tcp), description));
    }
    let name = to.host.clone().try_into().map_err(io::Error::other)?;
    let stream = connector(config)
        .map_err(io::Error::other)?
        .connect(name, tcp)
        .await?;
    Ok((Box::new(stream), description))
}
