//! Connections under TLS, or without it.

mod tls;

pub use tls::{Stream, TlsError, acceptor, connector};
