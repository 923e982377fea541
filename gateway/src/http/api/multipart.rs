//! Streaming a request's files into an upload.

use std::{convert::Infallible, pin::pin, task::Poll, time::Duration};

use actix_web::{
    HttpMessage, HttpRequest,
    dev::Payload,
    http::header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use anser_base::{Code, Error, Result};
use anser_client::types::Program;
use anser_serving::Upload;
use bytes::Bytes;
use futures_util::{StreamExt, poll, stream};
use tokio::sync::mpsc;

use crate::http::{body, compression::Codec};

const IDLE_TIMEOUT: Duration = Duration::from_mins(1);
/// The most that may come between two files' contents. The parser holds all of it.
const MAX_GAP_BYTES: usize = 1 << 20;
const MAX_PROGRAM_BYTES: usize = 256 << 10;
/// More than all the headers of a form of the most files with the longest paths.
const MAX_FORM_OVERHEAD: u64 = 8 << 20;

/// Takes files, one after another.
pub trait Receiver {
    async fn begin_file(&mut self, path: &str) -> Result<()>;
    async fn write(&mut self, chunk: Bytes) -> Result<()>;
}

impl Receiver for Upload {
    async fn begin_file(&mut self, path: &str) -> Result<()> {
        Upload::begin_file(self, path).await
    }

    async fn write(&mut self, chunk: Bytes) -> Result<()> {
        Upload::write(self, chunk).await
    }
}

pub struct Form {
    /// Absent if the body is one file's bytes.
    boundary: Option<String>,
    /// What the files are known to take up, before any is read.
    pub least_bytes: u64,
}

impl Form {
    pub fn of(request: &HttpRequest) -> Result<Self> {
        if !matches!(Codec::of_body(request), Ok(None)) {
            return Err(Code::UnsupportedEncoding.because("an upload cannot have a Content-Encoding"));
        }
        let length = body::length_in(request, &CONTENT_LENGTH)?.unwrap_or(0) as u64;
        if !request.content_type().eq_ignore_ascii_case("multipart/form-data") {
            return Ok(Self { boundary: None, least_bytes: length });
        }
        let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = multer::parse_boundary(media_type.unwrap_or_default()).map_err(malformed)?;
        Ok(Self { boundary: Some(boundary), least_bytes: length.saturating_sub(MAX_FORM_OVERHEAD) })
    }

    /// Returns the part `program`, if there is one.
    pub async fn read_into(self, upload: &mut impl Receiver, mut payload: Payload) -> Result<Option<Program>> {
        let Some(boundary) = self.boundary else {
            upload.begin_file("model.onnx").await?;
            while let Some(chunk) = next_chunk(&mut payload).await? {
                upload.write(chunk).await?;
            }
            return Ok(None);
        };
        let (sender, mut chunks) = mpsc::unbounded_channel();
        let mut form = multer::Multipart::new(stream::poll_fn(move |context| chunks.poll_recv(context)), boundary);
        let (mut feeder, mut program) = (Feeder { payload, sender: Some(sender) }, None);
        while let Some(mut part) = feeder.drive(form.next_field()).await? {
            if part.name() == Some("program") && program.is_none() {
                program = Some(feeder.read_program(part).await?);
                continue;
            }
            let unnamed = || Code::InvalidRequest.because("each part of the form must be a file, with a file name");
            upload.begin_file(part.file_name().ok_or_else(unnamed)?).await?;
            while let Some(chunk) = feeder.drive(part.chunk()).await? {
                upload.write(chunk).await?;
            }
        }
        Ok(program)
    }
}

/// The parser takes in all that it is offered, so it is offered a chunk only when it is stuck.
struct Feeder {
    payload: Payload,
    sender: Option<mpsc::UnboundedSender<Result<Bytes, Infallible>>>,
}

impl Feeder {
    async fn read_program(&mut self, mut part: multer::Field<'_>) -> Result<Program> {
        let mut json = Vec::new();
        while let Some(chunk) = self.drive(part.chunk()).await? {
            json.extend_from_slice(&chunk);
            if json.len() > MAX_PROGRAM_BYTES {
                return Err(Code::TooLarge.because(format!("the part 'program' is over {MAX_PROGRAM_BYTES} bytes")));
            }
        }
        body::parse(&json)
    }

    async fn drive<T>(&mut self, step: impl Future<Output = multer::Result<T>>) -> Result<T> {
        let (mut step, mut fed) = (pin!(tokio::task::unconstrained(step)), 0);
        loop {
            if let Poll::Ready(result) = poll!(&mut step) {
                return result.map_err(malformed);
            }
            let Some(sender) = self.sender.as_ref().filter(|_| fed <= MAX_GAP_BYTES) else {
                return Err(Code::InvalidRequest.because("the form is not valid: a part's headers do not end"));
            };
            match next_chunk(&mut self.payload).await? {
                Some(chunk) => {
                    fed += chunk.len();
                    let _ = sender.send(Ok(chunk));
                }
                None => self.sender = None,
            }
        }
    }
}

async fn next_chunk(payload: &mut Payload) -> Result<Option<Bytes>> {
    let stalled = |_| Code::RequestTimeout.because(format!("nothing of the upload arrived for {IDLE_TIMEOUT:?}"));
    tokio::time::timeout(IDLE_TIMEOUT, payload.next()).await.map_err(stalled)?.transpose().map_err(body::broken)
}

fn malformed(error: multer::Error) -> Error {
    Code::InvalidRequest.because(format!("the form is not valid: {:.300}", error.to_string()))
}
