#![no_main]

use anser_fuzz::{check_inputs, identity, served};
use anser_tensor::oip;
use bytes::Bytes;

// The second byte is the length of the JSON before binary tensors, or 0 if there are none.
libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, json_length, ref body @ ..] = data else { return };
    let (signature, json_length) = (identity(choice), (json_length > 0).then_some(json_length.into()));
    if let Ok(request) = oip::decode(Bytes::copy_from_slice(body), json_length, &signature) {
        check_inputs(&signature, &request.inputs);
        oip::encode(served(&signature, choice), &request.wanted, &request.inputs);
    }
});
