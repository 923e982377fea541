#![no_main]

use anser_tensor::{batch, openai, text};

const MAX_TOKENS: u32 = 512;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    if let Ok(openai::Request { texts, .. }) = openai::decode(body) {
        let rows = batch::rows(std::slice::from_ref(&texts)).expect("texts are rows") as u64;
        assert!(rows > 0 && text::most_tokens(&texts, MAX_TOKENS) <= rows * u64::from(MAX_TOKENS));
    }
});
