#![no_main]

use anser_tensor::{
    batch,
    frame::{self, Command, HEADER_BYTES, Header, Outcome, Reply},
};
use bytes::Bytes;

fn split(frame: &[u8]) -> Option<(Header, Bytes)> {
    let (header, payload) = frame.split_first_chunk::<HEADER_BYTES>()?;
    Some((Header::decode(header).ok()?, Bytes::copy_from_slice(payload)))
}

// Each input is read both ways: as a worker's reply, and as a gateway's command.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((header, payload)) = split(data) else { return };
    if let Ok(Reply::Ran(result)) = Reply::decode(header, payload.clone()) {
        let answered = |outcome| if let Outcome::Answered { outputs, .. } = outcome { Some(outputs) } else { None };
        let parts: Vec<_> = result.outcomes.into_iter().filter_map(answered).collect();
        // The gateway does this with the answers to a large request's pieces.
        if !parts.is_empty() {
            batch::merge(&parts).map(|merged| batch::footprint(&merged));
        }
    }
    if let Ok(Command::Run { slot, requests }) = Command::decode(header, payload) {
        let mut again = Vec::new();
        frame::encode_run(header.id, slot, requests.iter().map(Vec::as_slice), &mut again);
        let (header, payload) = split(&again).expect("a frame that was just written");
        assert_eq!(Command::decode(header, payload).ok(), Some(Command::Run { slot, requests }));
    }
});
