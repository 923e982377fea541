//! Made-up inputs for a model, for when there are no real ones.

use fastrand::Rng;
use half::{bf16, f16};

use crate::{Datatype, Dim, Shape, Signature, Tensor, TensorSpec, push_string};

/// The size of each row's floats. A loud row beside a quiet one shows any shared scale.
const MAGNITUDES: [f64; 6] = [1.0, 1000.0, 0.2, 1.0, 10.0, 1.0];
/// What an embedding model gets.
const TEXTS: [&str; MAGNITUDES.len()] = [
    "Where is my parcel?",
    "The geese left the marsh in October, a week earlier than last year.",
    "Heat the oil, add the onions, and stir them over a low flame until they are soft and golden.",
    "Invoice 2041 is overdue.",
    "After the second review the committee agreed to repair the old bridge instead of replacing it, \
     because a new one would have closed the only road to the harbour for two winters.",
    "A function that calls itself needs a case in which it stops.",
];
/// The input of an image classifier. It gets a picture in the one format that is text.
pub const PICTURE: &str = "image";
pub const MAX_ROW_ELEMENTS: usize = 4 << 20;
/// A string counts for this many numbers.
const STRING_WEIGHT: usize = 1024;

/// Ways to fill in what a signature leaves open, to be tried in turn until the model accepts one.
pub const RECIPES: [Recipe; 5] = [
    Recipe { axis: 8, integers: (0, 9) },
    Recipe { axis: 8, integers: (0, 1) },
    Recipe { axis: 64, integers: (0, 1) },
    Recipe { axis: 224, integers: (0, 1) },
    Recipe { axis: 3, integers: (1, 2) },
];

#[derive(Clone, Copy)]
pub struct Recipe {
    axis: usize,
    integers: (u8, u8),
}

impl Recipe {
    /// Six requests, each of one row unless the model fixes its first axis. They are always the same.
    pub fn requests(self, signature: &Signature) -> Result<Vec<Vec<Tensor>>, String> {
        self.requests_within(signature, MAX_ROW_ELEMENTS)
    }

    pub(crate) fn requests_within(self, signature: &Signature, most: usize) -> Result<Vec<Vec<Tensor>>, String> {
        let mut rng = Rng::with_seed(0);
        let elements = |spec: &TensorSpec| {
            let weight = spec.datatype.width().map_or(STRING_WEIGHT, |_| 1);
            self.shape(spec).map_or(0, |shape| count(&shape).saturating_mul(weight))
        };
        if signature.inputs.iter().map(elements).fold(0, usize::saturating_add) > most {
            return Err("a row of the model's inputs is too large to sample".into());
        }
        let request = |(magnitude, text)| {
            let text = signature.max_tokens.map(|_| text);
            signature.inputs.iter().map(|spec| self.tensor(spec, magnitude, text, &mut rng)).collect()
        };
        MAGNITUDES.into_iter().zip(TEXTS).map(request).collect()
    }

    fn shape(self, spec: &TensorSpec) -> Option<Shape> {
        let size = |(index, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => *size,
            Dim::Variable(_) if index == 0 => 1,
            Dim::Variable(_) => self.axis,
        };
        Some(spec.dims.as_ref()?.iter().enumerate().map(size).collect())
    }

    fn tensor(self, spec: &TensorSpec, magnitude: f64, text: Option<&str>, rng: &mut Rng) -> Result<Tensor, String> {
        let shape = self.shape(spec).ok_or_else(|| format!("input '{}' has no stated rank", spec.name))?;
        let mut data = Vec::new();
        for _ in 0..count(&shape) {
            let float = (rng.f64() * 2.0 - 1.0) * magnitude;
            let integer = u64::from(rng.u8(self.integers.0..=self.integers.1));
            match (spec.datatype, spec.datatype.width()) {
                (Datatype::Fp16, _) => data.extend(f16::from_f64(float).to_le_bytes()),
                (Datatype::Bf16, _) => data.extend(bf16::from_f64(float).to_le_bytes()),
                (Datatype::Fp32, _) => data.extend((float as f32).to_le_bytes()),
                (Datatype::Fp64, _) => data.extend(float.to_le_bytes()),
                (Datatype::Bool, _) => data.push(u8::from(rng.bool())),
                // Usually pixels, which must differ in brightness as floats differ in size.
                (Datatype::Uint8, _) if self.integers.1 > 2 => data.push((float.abs() * 20.0) as u8),
                (_, Some(width)) => data.extend(&integer.to_le_bytes()[..width]),
                (_, None) if spec.name == PICTURE => {
                    let levels: String = (0..12).map(|_| format!(" {}", rng.u8(..))).collect();
                    push_string(&mut data, format!("P3 2 2 255{levels}\n").as_bytes());
                }
                (_, None) => {
                    let digits = || vec![integer.to_string(); 1 + integer as usize].join(" ");
                    push_string(&mut data, text.map_or_else(digits, Into::into).as_bytes());
                }
            }
        }
        Tensor::new(spec.datatype, shape, data.into()).map_err(|error| format!("input '{}' {error}", spec.name))
    }
}

fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |product, &dim| product.saturating_mul(dim))
}
