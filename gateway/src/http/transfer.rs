//! The bodies of inference calls, in any REST protocol: compressed or not, and counted against their tenant.

use std::convert::Infallible;

use actix_web::{
    HttpRequest, HttpResponse,
    body::{BoxBody, SizedStream},
    dev::Payload,
    http::{
        StatusCode,
        header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, HeaderValue},
    },
};
use anser_base::Result;
use anser_serving::{Outputs, Permit, Share};
use anser_tensor::{BadRequest, Tensor, batch};
use bytes::Bytes;
use futures_util::stream;

use super::{body, compression::Codec};
use crate::inference::{INLINE_BYTES, invalid, is_large};

pub const JSON_LENGTH: HeaderName = HeaderName::from_static("inference-header-content-length");
/// actix asks for the next piece of an answer only when the client has taken the last.
const PIECE_BYTES: usize = 64 << 10;

/// A request's body, as it was sent.
pub struct Received {
    bytes: Bytes,
    codec: Option<Codec>,
    limit: usize,
}

impl Received {
    pub async fn read(request: &HttpRequest, payload: &mut Payload, limit: usize, share: &Share) -> Result<Self> {
        let codec = Codec::of_body(request)?;
        Ok(Self { bytes: body::read(request, payload, limit, |bytes| share.hold(bytes)).await?, codec, limit })
    }

    /// Whether to decode it in the background. After `json_length`, bytes need no parsing.
    pub fn is_slow(&self, json_length: Option<usize>) -> bool {
        let length = self.bytes.len();
        self.codec.is_some() || json_length.unwrap_or(length) > INLINE_BYTES || length > 16 * INLINE_BYTES
    }

    /// Decompresses and parses it. `tensors` finds what was parsed, whose memory is counted too.
    pub fn decode<T>(
        self,
        share: &Share,
        parse: impl FnOnce(Bytes) -> Result<T, BadRequest>,
        tensors: impl FnOnce(&T) -> &[Tensor],
    ) -> Result<T> {
        let bytes = match self.codec {
            Some(codec) => codec.decompress(&self.bytes, self.limit, |bytes| share.hold(bytes))?.into(),
            None => self.bytes,
        };
        let (length, parsed) = (bytes.len(), parse(bytes).map_err(invalid)?);
        // A digit and a comma can become eight bytes.
        share.hold(batch::size_in_bytes(tensors(&parsed)).saturating_sub(length))?;
        Ok(parsed)
    }
}

/// Sends the body that `encode` makes, along with the length of its JSON if binary tensors follow that.
pub async fn answer(
    request: &HttpRequest,
    permit: Permit,
    outputs: Outputs,
    encode: impl FnOnce(&Permit, Outputs) -> (Vec<u8>, Option<usize>) + Send + 'static,
) -> Result<HttpResponse> {
    let (slow, codec, held) = (is_large(&permit, &outputs), Codec::for_reply(request), permit.clone());
    let encode = move || {
        let (counted, (body, json_length)) = (held.answer_size(&outputs.tensors), encode(&held, outputs));
        let body = if let Some(codec) = codec { codec.compress(&body)? } else { body };
        // This answer is billed and must go. If it is too much, later requests are refused.
        let _ = held.hold(body.len().saturating_sub(counted));
        Ok((body, json_length))
    };
    let (body, json_length) = permit.work(slow, encode).await?;

    let mut response = HttpResponse::with_body(StatusCode::OK, holding(permit, body.into()));
    let headers = response.headers_mut();
    let media_type = if json_length.is_some() { "application/octet-stream" } else { "application/json" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    json_length.map(|length| headers.insert(JSON_LENGTH, length.into()));
    codec.map(|codec| headers.insert(CONTENT_ENCODING, HeaderValue::from_static(codec.name())));
    Ok(response)
}

/// A body that keeps its request's place for as long as it is being sent.
pub fn holding(permit: impl Sized + 'static, mut rest: Bytes) -> BoxBody {
    if rest.len() <= PIECE_BYTES {
        return BoxBody::new(rest);
    }
    let (length, mut permit) = (rest.len() as u64, Some(permit));
    let pieces = std::iter::from_fn(move || {
        let piece = rest.split_to(rest.len().min(PIECE_BYTES));
        // Freed before the last piece, so that a client that calls again at once finds the place free.
        permit.take_if(|_| rest.is_empty());
        (!piece.is_empty()).then_some(Ok::<_, Infallible>(piece))
    });
    BoxBody::new(SizedStream::new(length, stream::iter(pieces)))
}
