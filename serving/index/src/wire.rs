//! What a gateway and the worker of an index say to each other, within frames. Each command gets one reply, in order.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, TryGetError};

use crate::{Item, Metadata, Query, Space, scalar::Scalar};

/// A worker gives up a batch of searches that has taken this long.
pub const LONGEST_SEARCH: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub enum Command {
    /// The first, and only then.
    Open(Space),
    Upsert(Vec<Item>),
    Delete(Vec<String>),
    Search(Query),
    SearchBatch(Vec<Query>),
    /// Asks only for what every reply has.
    Report,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    /// How many items are not in the graph yet.
    pub unlinked: u64,
    pub time: Duration,
    /// For a search, the API's JSON.
    pub outcome: Result<Bytes, Excess>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    Size = 1,
    Time = 2,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message about an index is malformed")]
pub struct Malformed;

impl From<TryGetError> for Malformed {
    fn from(_: TryGetError) -> Self {
        Self
    }
}

impl Command {
    pub fn encode(&self) -> Bytes {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        match self {
            Self::Open(space) => {
                out.put_u8(0);
                out.extend(serde_json::to_vec(space).unwrap_or_default());
            }
            Self::Upsert(items) => put_list(out, 1, items, put_item),
            Self::Delete(ids) => put_list(out, 2, ids, |out, id| put_bytes(out, id.as_bytes())),
            Self::Search(query) => put_list(out, 3, std::slice::from_ref(query), put_query),
            Self::SearchBatch(queries) => put_list(out, 4, queries, put_query),
            Self::Report => out.put_u8(5),
        }
        bytes.into()
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        Ok(match bytes.try_get_u8()? {
            0 => Self::Open(serde_json::from_slice(bytes).map_err(|_| Malformed)?),
            1 => Self::Upsert(get_list(bytes, get_item)?),
            2 => Self::Delete(get_list(bytes, get_text)?),
            3 => Self::Search(get_query(&mut bytes)?),
            4 => Self::SearchBatch(get_list(bytes, get_query)?),
            5 => Self::Report,
            _ => return Err(Malformed),
        })
    }
}

impl Reply {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_u64_le(self.unlinked);
        out.put_u64_le(self.time.as_nanos() as u64);
        out.put_u8(self.outcome.as_ref().map_or_else(|&excess| excess as u8, |_| 0));
        out.put_slice(self.outcome.as_deref().unwrap_or_default());
    }

    pub fn decode(mut bytes: Bytes) -> Result<Self, Malformed> {
        let (unlinked, time) = (bytes.try_get_u64_le()?, Duration::from_nanos(bytes.try_get_u64_le()?));
        let outcome = match bytes.try_get_u8()? {
            0 => Ok(bytes),
            1 => Err(Excess::Size),
            2 => Err(Excess::Time),
            _ => return Err(Malformed),
        };
        Ok(Self { unlinked, time, outcome })
    }
}

fn put_list<T>(out: &mut Vec<u8>, kind: u8, items: &[T], put: impl Fn(&mut Vec<u8>, &T)) {
    out.put_u8(kind);
    items.iter().for_each(|item| put(out, item));
}

/// A list runs to the end of its message.
fn get_list<T>(mut bytes: &[u8], get: impl Fn(&mut &[u8]) -> Result<T, Malformed>) -> Result<Vec<T>, Malformed> {
    let mut items = Vec::new();
    while !bytes.is_empty() {
        items.push(get(&mut bytes)?);
    }
    Ok(items)
}

/// What is absent is sent as empty, which nothing that is present can be.
fn put_item(out: &mut Vec<u8>, Item { id, vector, metadata, text }: &Item) {
    put_bytes(out, vector);
    for text in [Some(id.as_str()), metadata.stored(), text.as_deref()] {
        put_bytes(out, text.unwrap_or_default().as_bytes());
    }
}

fn get_item(bytes: &mut &[u8]) -> Result<Item, Malformed> {
    let (vector, id) = (get_bytes(bytes)?.into(), get_text(bytes)?);
    let [metadata, text] = [get_text(bytes)?, get_text(bytes)?].map(|text| (!text.is_empty()).then_some(text));
    Ok(Item { id, vector, metadata: Metadata::from_stored(metadata), text })
}

fn put_query(out: &mut Vec<u8>, Query { vector, k, filter, expansion }: &Query) {
    out.put_u32_le(*k as u32);
    out.put_u32_le(*expansion as u32);
    put_bytes(out, filter.as_deref().unwrap_or_default());
    put_bytes(out, &f32::pack(vector));
}

fn get_query(bytes: &mut &[u8]) -> Result<Query, Malformed> {
    let (k, expansion) = (bytes.try_get_u32_le()? as usize, bytes.try_get_u32_le()? as usize);
    let filter = Some(get_bytes(bytes)?).filter(|json| !json.is_empty()).map(Into::into);
    Ok(Query { vector: f32::unpack(get_bytes(bytes)?).collect(), k, filter, expansion })
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32_le(bytes.len() as u32);
    out.put_slice(bytes);
}

fn get_bytes<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let length = bytes.try_get_u32_le()? as usize;
    bytes.split_off(..length).ok_or(Malformed)
}

fn get_text(bytes: &mut &[u8]) -> Result<String, Malformed> {
    str::from_utf8(get_bytes(bytes)?).map(Into::into).map_err(|_| Malformed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metric, Storage};

    #[test]
    fn messages_round_trip_and_one_that_is_cut_is_never_taken_for_whole() {
        let item = |metadata, text| Item { vector: vec![1, 2], ..Item::new("é".into(), metadata, text).unwrap() };
        let query = |filter| Query { vector: vec![0.5, -1.0], k: 3, filter, expansion: 70_000 };
        for command in [
            Command::Open(Space { dimension: 2, metric: Metric::L2, storage: Storage::I8 }),
            Command::Upsert(vec![item(None, None), item(Some(br#"{"a":1}"#), Some("words".into()))]),
            Command::Delete(vec!["a".into(), "b".into()]),
            Command::Search(query(None)),
            Command::SearchBatch(vec![query(Some(b"{}".into())), query(None)]),
            Command::Report,
        ] {
            let bytes = command.encode();
            assert_eq!(Command::decode(&bytes).as_ref(), Ok(&command));
            assert!((0..bytes.len()).all(|length| Command::decode(&bytes[..length]).as_ref() != Ok(&command)));
        }
        for outcome in [Ok("{}".into()), Err(Excess::Size), Err(Excess::Time)] {
            let (reply, mut bytes) = (Reply { unlinked: 7, time: Duration::from_micros(9), outcome }, Vec::new());
            reply.encode(&mut bytes);
            assert_eq!(Reply::decode(bytes.into()), Ok(reply));
        }
    }
}
