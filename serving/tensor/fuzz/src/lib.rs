//! What the targets share. An input's first byte picks the model that it is sent to.

use anser_tensor::{Datatype, Dim, Served, Signature, Tensor, TensorSpec, batch};

/// A model that returns what it is given: one or two tensors of one type, with or without a stated shape, or any.
pub fn identity(choice: u8) -> Signature {
    let datatype = Datatype::from_repr(choice & 15).unwrap_or(Datatype::Bytes);
    let dims = (choice & 16 != 0).then(|| vec![Dim::Variable("rows".into()), Dim::Fixed(2)]);
    let names = if choice & 32 == 0 { &["x"][..] } else { &["x", "y"] };
    let spec = |&name: &&str| TensorSpec { name: name.into(), datatype, dims: dims.clone() };
    let (specs, labels): (Vec<_>, _) = (names.iter().map(spec).collect(), vec!["cat".into(), "dog".into()]);
    if choice & 15 == 15 {
        return Signature { open_inputs: true, open_outputs: true, ..Signature::default() };
    }
    Signature { inputs: specs.clone(), outputs: specs, labels, ..Signature::default() }
}

pub fn served(signature: &Signature, choice: u8) -> Served<'_> {
    Served { name: "model", version: 1, signature, batched: choice & 64 == 0 }
}

/// What a decoder lets through must suit the model, and survive the batcher's splitting and merging.
pub fn check_inputs(signature: &Signature, inputs: &[Tensor]) {
    assert!(signature.allows(inputs));
    for (spec, tensor) in signature.inputs.iter().zip(inputs) {
        assert!(spec.datatype == tensor.datatype() && spec.accepts(tensor.shape()));
    }
    if let Some(mut rest) = batch::Splitter::new(inputs.to_vec()).filter(|rest| rest.remaining() > 1) {
        let halves = [rest.take(rest.remaining() / 2), rest.take(rest.remaining())];
        assert_eq!(batch::merge(&halves).as_deref(), Some(inputs));
    }
}
