//! The gateway's side of a connection. See [`crate::wire`].

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::wire::{MAX_FRAME_BYTES, checked};

/// Marks an error as the keeper's own answer, whose words are for the tenant. Any other is the connection's.
pub const REFUSED: io::ErrorKind = io::ErrorKind::InvalidInput;
const MAX_REASON_CHARACTERS: usize = 500;

/// A private, two-way connection to a workload.
pub struct Channel {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
}

impl Channel {
    pub fn over(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self { reader: Box::new(reader), writer: Box::new(writer) }
    }

    /// As if a keeper had agreed, before all else that is read.
    pub fn after_consent(self) -> Self {
        Self { reader: Box::new(b"\0\0\0\x0b{\"Ok\":null}".chain(self.reader)), ..self }
    }

    async fn write_frame(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat()).await?;
        self.writer.flush().await
    }

    async fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; checked(self.reader.read_u32().await?)?];
        self.reader.read_exact(&mut bytes).await.map(|_| bytes)
    }

    pub async fn send(&mut self, message: &(impl Serialize + Sync)) -> io::Result<()> {
        self.write_frame(&serde_json::to_vec(message)?).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.read_frame().await?)?)
    }

    pub async fn answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let answer: Result<T, String> = self.receive().await?;
        let plain = |reason: String| format!("{reason:.MAX_REASON_CHARACTERS$}").replace(char::is_control, " ");
        answer.map_err(|reason| io::Error::new(REFUSED, plain(reason)))
    }

    pub async fn send_stream(&mut self, chunks: impl Stream<Item = io::Result<Bytes>>) -> io::Result<()> {
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.next().await.transpose()? {
            for frame in chunk.chunks(MAX_FRAME_BYTES) {
                self.write_frame(frame).await?;
            }
        }
        self.write_frame(&[]).await?;
        self.answer().await
    }

    /// It ends with an error unless it is whole.
    pub fn into_stream(self) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::try_unfold(self, async |mut channel| match channel.read_frame().await? {
            end if end.is_empty() => channel.answer().await.map(|()| None),
            bytes => Ok(Some((bytes.into(), channel))),
        })
    }
}
