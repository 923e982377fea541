//! What a gateway and a worker say to each other.
//!
//! A frame is a 16-byte header (version, kind, payload length, id; little-endian) and a payload.
//! A reply carries its command's id, so many commands can be in flight and finish in any order.
//! Batches are binary; the rare control messages are JSON. Decoding trusts nothing, because a
//! model may have taken over the worker at the other end.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::{Buf, BufMut, Bytes, TryGetError};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Datatype, Execution, Shape, Signature, Tensor, TensorError, tensor::MAX_NAME_BYTES};

pub const VERSION: u16 = 1;
pub const HEADER_BYTES: usize = 16;
/// The most inputs, and the most outputs, that a model may have.
pub const MAX_TENSORS: usize = 1024;
pub const MAX_BATCH_REQUESTS: usize = 1024;
pub const MAX_REASON_BYTES: usize = 2000;
const MAX_CONTROL_BYTES: usize = 1 << 20;

const CONTROL: u16 = 0;
const BATCH: u16 = 1;
const INDEX: u16 = 2;
/// In a tensor's first byte, beside its datatype: its name comes next.
const NAMED: u8 = 0x80;

/// The id of the frame with which a worker says whether it has started.
pub const GREETING: FrameId = FrameId(0);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FrameId(pub u64);

/// The gateway's name for one model loaded in one worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot(pub u64);

/// How a worker is set up. It is passed on the command line, as JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub library: PathBuf,
    /// These two are unpacked wheels, which may be filled only after the worker has started.
    pub xgboost: PathBuf,
    pub openvino: PathBuf,
    /// Apart from the libraries, the only folder that the worker can read.
    pub models: PathBuf,
    /// On another machine, it writes the name of a model's folder to standard output, and waits there for a byte.
    pub asks_for_models: bool,
    pub memory_bytes: u64,
    /// The most that a reply's frame may hold.
    pub reply_bytes: usize,
    /// How many commands run at once.
    pub lanes: usize,
    /// How many threads share one run.
    pub engine_threads: usize,
    pub require_landlock: bool,
    /// It then runs no model, and takes only the frames of [`encode_for_index`].
    #[serde(default)]
    pub holds_index: bool,
}

/// Within [`WorkerConfig::xgboost`].
pub const XGBOOST_LIBRARY: &str = "xgboost/lib/libxgboost.so";
/// Within [`WorkerConfig::openvino`].
pub const OPENVINO_LIBRARY: &str = "onnxruntime_ep_openvino/libonnxruntime_providers_openvino_plugin.so";

/// Whether a model's main file is for XGBoost. Any other is for ONNX Runtime.
pub fn is_xgboost(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json") || extension.eq_ignore_ascii_case("ubj"))
}

#[derive(Debug, PartialEq)]
pub enum Command {
    Control(Control),
    Run { slot: Slot, requests: Vec<Vec<Tensor>> },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Control {
    Load {
        slot: Slot,
        folder: PathBuf,
        file: PathBuf,
        execution: Execution,
    },
    /// Find out whether the model's rows are independent, and what they cost.
    Probe {
        slot: Slot,
        tolerance: Option<f64>,
    },
    Unload {
        slot: Slot,
    },
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    Control(Report),
    Ran(BatchResult),
    Index(Bytes),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    Done,
    Loaded(Signature),
    Independent(Timings),
    /// It cannot check its own rows, and leaves that to the gateway.
    Undecided,
    Failed(String),
}

/// How long a model took for one row, and for `rows` together.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub single: Duration,
    pub rows: usize,
    pub batch: Duration,
}

#[derive(Debug, Default, PartialEq)]
pub struct BatchResult {
    /// More than one if the batch failed and was split.
    pub runs: u32,
    pub engine_time: Duration,
    /// One for each request, in order.
    pub outcomes: Vec<Outcome>,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Answered {
        outputs: Vec<Tensor>,
        tokens: u32,
    },
    Refused(String),
    /// The answer did not fit in this frame beside the others. Send the request again, alone.
    NoRoom,
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("frame version {0} is not the supported {VERSION}")]
    Version(u16),
    #[error("a frame has a bad {0}")]
    Malformed(&'static str),
    #[error("a frame ends early")]
    Truncated(#[from] TryGetError),
    #[error("a tensor in a frame {0}")]
    Tensor(#[from] TensorError),
    #[error("a control message is unreadable: {0}")]
    Control(#[from] serde_json::Error),
}

#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub id: FrameId,
    pub length: usize,
    kind: u16,
}

impl Header {
    pub fn decode(bytes: &[u8; HEADER_BYTES]) -> Result<Self, FrameError> {
        let mut bytes = &bytes[..];
        match bytes.get_u16_le() {
            VERSION => Ok(Self {
                kind: bytes.get_u16_le(),
                length: bytes.get_u32_le() as usize,
                id: FrameId(bytes.get_u64_le()),
            }),
            other => Err(FrameError::Version(other)),
        }
    }
}

impl Control {
    pub fn encode(&self, id: FrameId, out: &mut Vec<u8>) {
        put_control(out, id, self);
    }
}

/// Appends the frame of a [`Command::Run`], from borrowed requests.
pub fn encode_run<'a>(
    id: FrameId,
    slot: Slot,
    requests: impl ExactSizeIterator<Item = &'a [Tensor]>,
    out: &mut Vec<u8>,
) {
    put_frame(out, BATCH, id, |out| {
        out.put_u64_le(slot.0);
        out.put_u32_le(requests.len() as u32);
        requests.for_each(|tensors| put_tensors(out, tensors));
    });
}

/// Appends a frame to or from the worker of a vector index, whose messages are that crate's.
pub fn encode_for_index(id: FrameId, out: &mut Vec<u8>, message: impl FnOnce(&mut Vec<u8>)) {
    put_frame(out, INDEX, id, message);
}

impl Command {
    pub fn decode(header: Header, mut payload: Bytes) -> Result<Self, FrameError> {
        if header.kind != BATCH {
            return get_control(header, &payload).map(Self::Control);
        }
        let slot = Slot(payload.try_get_u64_le()?);
        Ok(Self::Run { slot, requests: get_list(&mut payload, MAX_BATCH_REQUESTS, get_tensors)? })
    }
}

impl Reply {
    pub fn encode(&self, id: FrameId, out: &mut Vec<u8>) {
        match self {
            Self::Control(report) => put_control(out, id, report),
            Self::Index(message) => encode_for_index(id, out, |out| out.put_slice(message)),
            Self::Ran(result) => put_frame(out, BATCH, id, |out| {
                out.put_u32_le(result.runs);
                out.put_u64_le(result.engine_time.as_nanos() as u64);
                out.put_u32_le(result.outcomes.len() as u32);
                result.outcomes.iter().for_each(|outcome| outcome.put(out));
            }),
        }
    }

    pub fn decode(header: Header, mut payload: Bytes) -> Result<Self, FrameError> {
        match header.kind {
            BATCH => {}
            INDEX => return Ok(Self::Index(payload)),
            _ => return get_control(header, &payload).map(Self::Control),
        }
        Ok(Self::Ran(BatchResult {
            runs: payload.try_get_u32_le()?,
            engine_time: Duration::from_nanos(payload.try_get_u64_le()?),
            outcomes: get_list(&mut payload, MAX_BATCH_REQUESTS, Outcome::get)?,
        }))
    }
}

/// The longest payload that a worker may send when its answers are capped at `reply_bytes`.
pub fn max_reply_payload(reply_bytes: usize) -> usize {
    reply_bytes + MAX_BATCH_REQUESTS * (MAX_REASON_BYTES + 32)
}

/// What `tensors` take up in a frame.
pub fn encoded_size(tensors: &[Tensor]) -> usize {
    let name = |tensor: &Tensor| tensor.name().map_or(0, |name| 4 + name.len());
    tensors.iter().map(|tensor| 9 + name(tensor) + 8 * tensor.shape.len() + tensor.data.len()).sum()
}

impl Outcome {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Answered { outputs, tokens } => {
                out.put_u8(0);
                out.put_u32_le(*tokens);
                put_tensors(out, outputs);
            }
            Self::Refused(reason) => {
                out.put_u8(1);
                put_bytes(out, &reason.as_bytes()[..reason.floor_char_boundary(MAX_REASON_BYTES)]);
            }
            Self::NoRoom => out.put_u8(2),
        }
    }

    fn get(payload: &mut Bytes) -> Result<Self, FrameError> {
        match payload.try_get_u8()? {
            0 => Ok(Self::Answered { tokens: payload.try_get_u32_le()?, outputs: get_tensors(payload)? }),
            1 => Ok(Self::Refused(String::from_utf8_lossy(&get_bytes(payload)?).into_owned())),
            2 => Ok(Self::NoRoom),
            _ => Err(FrameError::Malformed("status")),
        }
    }
}

fn put_frame(out: &mut Vec<u8>, kind: u16, id: FrameId, payload: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.put_u16_le(VERSION);
    out.put_u16_le(kind);
    out.put_u32_le(0);
    out.put_u64_le(id.0);
    payload(out);
    let length = (out.len() - start - HEADER_BYTES) as u32;
    out[start + 4..start + 8].copy_from_slice(&length.to_le_bytes());
}

fn put_control(out: &mut Vec<u8>, id: FrameId, message: &impl Serialize) {
    // Only a path that is not UTF-8 can fail. It leaves a frame that the other end refuses.
    put_frame(out, CONTROL, id, |out| drop(serde_json::to_writer(out, message)));
}

fn get_control<T: DeserializeOwned>(header: Header, payload: &[u8]) -> Result<T, FrameError> {
    if header.kind != CONTROL || payload.len() > MAX_CONTROL_BYTES {
        return Err(FrameError::Malformed("header"));
    }
    Ok(serde_json::from_slice(payload)?)
}

fn put_tensors(out: &mut Vec<u8>, tensors: &[Tensor]) {
    out.put_u32_le(tensors.len() as u32);
    for tensor in tensors {
        out.put_u8(tensor.datatype as u8 | tensor.name().map_or(0, |_| NAMED));
        tensor.name().inspect(|name| put_bytes(out, name.as_bytes()));
        out.put_u32_le(tensor.shape.len() as u32);
        tensor.shape.iter().for_each(|&dim| out.put_u64_le(dim as u64));
        put_bytes(out, &tensor.data);
    }
}

fn get_tensors(payload: &mut Bytes) -> Result<Vec<Tensor>, FrameError> {
    get_list(payload, MAX_TENSORS, |payload| {
        let kind = payload.try_get_u8()?;
        let datatype = Datatype::from_repr(kind & !NAMED).ok_or(FrameError::Malformed("datatype"))?;
        let name = (kind & NAMED != 0).then(|| get_name(payload)).transpose()?;
        let rank = get_count(payload, crate::MAX_RANK)?;
        let dims = (0..rank).map(|_| payload.try_get_u64_le().map(|dim| dim as usize));
        let shape = dims.collect::<Result<Shape, _>>()?;
        Ok(Tensor { name, ..Tensor::new(datatype, shape, get_bytes(payload)?)? })
    })
}

fn get_name(payload: &mut Bytes) -> Result<Arc<str>, FrameError> {
    let name = get_bytes(payload)?;
    let name = str::from_utf8(&name).ok().filter(|name| name.len() <= MAX_NAME_BYTES);
    name.map(Into::into).ok_or(FrameError::Malformed("name"))
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32_le(bytes.len() as u32);
    out.put_slice(bytes);
}

fn get_bytes(payload: &mut Bytes) -> Result<Bytes, FrameError> {
    let length = get_count(payload, payload.len().saturating_sub(4))?;
    Ok(payload.split_to(length))
}

fn get_count(payload: &mut Bytes, max: usize) -> Result<usize, FrameError> {
    Some(payload.try_get_u32_le()? as usize).filter(|&count| count <= max).ok_or(FrameError::Malformed("count"))
}

fn get_list<T>(
    payload: &mut Bytes,
    max: usize,
    get: impl Fn(&mut Bytes) -> Result<T, FrameError>,
) -> Result<Vec<T>, FrameError> {
    let count = get_count(payload, max)?;
    let mut items = Vec::with_capacity(count);
    for _ in 0..count {
        items.push(get(payload)?);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn open(frame: &[u8]) -> Option<(Header, Bytes)> {
        let (header, payload) = frame.split_first_chunk()?;
        Some((Header::decode(header).ok()?, Bytes::copy_from_slice(payload)))
    }

    fn tensors(rng: &mut fastrand::Rng) -> Vec<Tensor> {
        let tensor =
            |index| if index == 2 { testing::any_tensor(rng).named("größe") } else { testing::any_tensor(rng) };
        (0..3).map(tensor).collect::<Vec<_>>().split_off(rng.usize(0..4))
    }

    fn reply(rng: &mut fastrand::Rng) -> Reply {
        let outcome = |_| match rng.u8(0..4) {
            0 => Outcome::Refused("index 999 is out of range".into()),
            1 => Outcome::NoRoom,
            _ => Outcome::Answered { outputs: tensors(rng), tokens: rng.u32(..) },
        };
        let outcomes = (0..4).map(outcome).collect();
        Reply::Ran(BatchResult { runs: rng.u32(..), engine_time: Duration::from_nanos(rng.u64(..)), outcomes })
    }

    #[test]
    fn batches_round_trip() {
        testing::for_seeds(300, |rng| {
            let (id, slot) = (FrameId(rng.u64(..)), Slot(rng.u64(..)));
            let requests: Vec<_> = (0..rng.usize(0..5)).map(|_| tensors(rng)).collect();
            let mut frame = Vec::new();
            encode_run(id, slot, requests.iter().map(Vec::as_slice), &mut frame);
            let (header, payload) = open(&frame).unwrap();
            let expected_length = 12 + requests.iter().map(|r| 4 + encoded_size(r)).sum::<usize>();
            assert_eq!((header.id, header.length, payload.len()), (id, expected_length, expected_length));
            assert_eq!(Command::decode(header, payload).unwrap(), Command::Run { slot, requests });

            let (reply, mut frame) = (reply(rng), Vec::new());
            reply.encode(id, &mut frame);
            let (header, payload) = open(&frame).unwrap();
            assert_eq!(Reply::decode(header, payload).unwrap(), reply);
        });
    }

    #[test]
    fn damaged_replies_are_refused_without_a_panic() {
        let mut refused = 0;
        testing::for_seeds(3000, |rng| {
            let mut frame = Vec::new();
            reply(rng).encode(FrameId(1), &mut frame);
            let decoded = open(&testing::damage(rng, &frame)).map(|(header, rest)| Reply::decode(header, rest));
            refused += usize::from(!matches!(decoded, Some(Ok(_))));
        });
        assert!(refused > 1500, "only {refused} were refused");
    }

    #[test]
    fn another_version_is_refused() {
        let mut frame = Vec::new();
        Control::Unload { slot: Slot(1) }.encode(FrameId(1), &mut frame);
        frame[0] = 2;
        assert!(matches!(Header::decode(frame.first_chunk().unwrap()), Err(FrameError::Version(2))));
    }
}
