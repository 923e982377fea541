//! Opening a port for many clients.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    time::Duration,
};

/// How long a new connection has for its TLS handshake.
pub const GREETING_TIME: Duration = Duration::from_secs(5);
/// Beyond the standard library's 128, the kernel would ignore those that connect at once, who retry a second later.
const WAITING_CONNECTIONS: i32 = 4096;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    rustix::net::listen(&listener, WAITING_CONNECTIONS)?;
    Ok(listener)
}
