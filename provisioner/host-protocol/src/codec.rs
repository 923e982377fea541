//! A message is JSON, unless it is plain bytes. Both ends are built from these types, so there is no `.proto`.

use std::marker::PhantomData;

use bytes::{Buf, BufMut, Bytes};
use tonic::{
    Status,
    codec::{DecodeBuf, Decoder, EncodeBuf, Encoder},
};

pub trait Message: Sized + Send + 'static {
    fn write(self, to: &mut EncodeBuf) -> serde_json::Result<()>;
    fn read(bytes: Bytes) -> serde_json::Result<Self>;
}

impl Message for Bytes {
    fn write(self, to: &mut EncodeBuf) -> serde_json::Result<()> {
        to.put(self);
        Ok(())
    }

    fn read(bytes: Bytes) -> serde_json::Result<Self> {
        Ok(bytes)
    }
}

macro_rules! as_json {
    ($($name:ident),*) => {$(
        impl Message for crate::$name {
            fn write(self, to: &mut EncodeBuf) -> serde_json::Result<()> {
                serde_json::to_writer(to.writer(), &self)
            }

            fn read(bytes: Bytes) -> serde_json::Result<Self> {
                serde_json::from_slice(&bytes)
            }
        }
    )*};
}

as_json!(DiskCopy, Done, Id, Outbound, Press, Release, Report, Start);

pub struct Codec<Sent, Received>(PhantomData<fn(Sent) -> Received>);

impl<Sent, Received> Default for Codec<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Message, Received: Message> tonic::codec::Codec for Codec<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::default()
    }

    fn decoder(&mut self) -> Self {
        Self::default()
    }
}

impl<Sent: Message, Received> Encoder for Codec<Sent, Received> {
    type Item = Sent;
    type Error = Status;

    fn encode(&mut self, message: Sent, to: &mut EncodeBuf) -> Result<(), Status> {
        message.write(to).map_err(|error| Status::internal(error.to_string()))
    }
}

impl<Sent, Received: Message> Decoder for Codec<Sent, Received> {
    type Item = Received;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf) -> Result<Option<Received>, Status> {
        let message = Received::read(from.copy_to_bytes(from.remaining()));
        message.map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}
