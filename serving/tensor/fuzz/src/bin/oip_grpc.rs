#![no_main]

use anser_fuzz::{check_inputs, identity, served};
use anser_tensor::oip::grpc::{self, Envelope};
use bytes::Bytes;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, ref message @ ..] = data else { return };
    let signature = identity(choice);
    if let Ok(request) = Envelope::open(Bytes::copy_from_slice(message)).and_then(|it| it.decode(&signature)) {
        check_inputs(&signature, &request.inputs);
        grpc::response(served(&signature, choice), request.wanted, &request.inputs);
    }
});
