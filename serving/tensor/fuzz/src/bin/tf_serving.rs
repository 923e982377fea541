#![no_main]

use anser_fuzz::{check_inputs, identity};
use anser_tensor::tf_serving;

/// The server refuses an answer that would grow by more than its tenant may hold.
const MAX_OVERHEAD_BYTES: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let &[choice, ref body @ ..] = data else { return };
    let signature = identity(choice);
    if let Ok((inputs, layout)) = tf_serving::decode(body, &signature) {
        check_inputs(&signature, &inputs);
        if tf_serving::overhead(&signature, &inputs) < MAX_OVERHEAD_BYTES {
            tf_serving::encode(&signature, layout, inputs);
        }
    }
});
