//! New connections, with TLS if it is set. One that stays silent is dropped, and holds up no other meanwhile.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;
use tonic::transport::server::{Connected, TcpIncoming};

use crate::{port::GREETING_TIME, tls::Certificates};

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Connected for Box<dyn Socket> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

pub fn connections(
    listener: TcpListener,
    certificates: Option<&Arc<Certificates>>,
) -> impl Stream<Item = io::Result<Box<dyn Socket>>> + use<> {
    let tls = certificates.map(|certificates| {
        let mut config = certificates.config();
        config.alpn_protocols = vec![b"h2".into()];
        TlsAcceptor::from(Arc::new(config))
    });
    // Out of files, say, `accept` fails at once each time, and must not take the thread from everyone else.
    let accepted = TcpIncoming::from(listener).with_nodelay(Some(true)).filter_map(async |accepted| {
        if accepted.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        accepted.ok()
    });
    let greeted = accepted.map(move |socket| tokio::time::timeout(GREETING_TIME, greet(socket, tls.clone())));
    greeted.buffer_unordered(usize::MAX).filter_map(async |greeted| greeted.ok()?.ok().map(Ok))
}

async fn greet(socket: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<Box<dyn Socket>> {
    match tls {
        Some(tls) => Ok(Box::new(tls.accept(socket).await?)),
        None => socket.peek(&mut [0]).await.map(|_| Box::new(socket) as _),
    }
}
