//! Reading a request's body within limits of size and time.

use std::time::Duration;

use actix_web::{
    FromRequest, HttpRequest,
    dev::Payload,
    error::PayloadError,
    http::header::{CONTENT_LENGTH, HeaderName},
};
use anser_base::{Code, Error, Result};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, future::LocalBoxFuture};
use serde::de::DeserializeOwned;

use super::error::Problem;

pub const MAX_JSON_BYTES: usize = 1 << 20;
/// With the longest timeout of an endpoint, this must stay within the life of a lease of credit.
pub const BODY_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_SKIPPED_BYTES: usize = 1 << 20;
const SKIP_TIMEOUT: Duration = Duration::from_millis(100);

/// A header that holds a count of bytes.
pub fn length_in(request: &HttpRequest, header: &HeaderName) -> Result<Option<usize>> {
    let invalid = || Code::InvalidRequest.because(format!("the header {header} must be a number of bytes"));
    request
        .headers()
        .get(header)
        .map(|value| value.to_str().ok().and_then(|text| text.parse().ok()).ok_or_else(invalid))
        .transpose()
}

pub fn too_large(limit: usize) -> Error {
    Code::TooLarge.because(format!("the request's body is over the limit of {limit} bytes"))
}

pub fn broken(error: PayloadError) -> Error {
    Code::InvalidRequest.because(format!("the request's body is broken: {error}"))
}

/// Reads the whole body, and tells `hold` of each piece. Memory follows what arrives, not what was declared.
pub async fn read(
    request: &HttpRequest,
    payload: &mut Payload,
    limit: usize,
    mut hold: impl FnMut(usize) -> Result<()>,
) -> Result<Bytes> {
    let declared = length_in(request, &CONTENT_LENGTH)?;
    if declared.is_some_and(|length| length > limit) {
        return Err(too_large(limit));
    }
    let read = async {
        let mut body = BytesMut::new();
        while let Some(chunk) = payload.next().await {
            let chunk = chunk.map_err(broken)?;
            if body.len() + chunk.len() > limit {
                return Err(too_large(limit));
            }
            hold(chunk.len())?;
            if Some(chunk.len()) == declared {
                return Ok(chunk);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    };
    let late = |_| Code::RequestTimeout.because(format!("the request's body did not arrive within {BODY_TIMEOUT:?}"));
    tokio::time::timeout(BODY_TIMEOUT, read).await.map_err(late)?
}

/// Passes an answer on. Before a refusal it skips what is left of a small body, or actix would close the
/// connection, and a flood's reconnecting would cost the other tenants far more than its requests.
pub async fn keeping_connection<T, E>(
    answer: Result<T, E>,
    request: &HttpRequest,
    payload: &mut Payload,
) -> Result<T, E> {
    if answer.is_err() && matches!(length_in(request, &CONTENT_LENGTH), Ok(Some(..=MAX_SKIPPED_BYTES))) {
        let skip = async { while let Some(Ok(_)) = payload.next().await {} };
        let _ = Box::pin(tokio::time::timeout(SKIP_TIMEOUT, skip)).await;
    }
    answer
}

/// A management call's body. The content type is not checked, as `curl -d` sends a form's.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Json<T> {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, mut payload) = (request.clone(), payload.take());
        Box::pin(async move { Ok(Self(json(&request, &mut payload).await?)) })
    }
}

pub async fn json<T: DeserializeOwned>(request: &HttpRequest, payload: &mut Payload) -> Result<T> {
    parse(&read(request, payload, MAX_JSON_BYTES, |_| Ok(())).await?)
}

/// An empty body is an empty object.
pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    let text = if text.trim().is_empty() { "{}" } else { &text };
    let invalid = |why: String| Code::InvalidRequest.because(format!("the request's body is not valid: {why:.500}"));
    // Serde would also take an array, as the fields in order.
    if !text.trim_start().starts_with('{') {
        return Err(invalid("expected a JSON object".into()));
    }
    let mut json = serde_json::Deserializer::from_str(text);
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.path().iter().len() {
        0 => invalid(error.to_string()),
        _ => invalid(error.to_string()).at(&format!("{:.200}", error.path().to_string())),
    })?;
    json.end().map_err(|error| invalid(error.to_string()))?;
    Ok(value)
}
