//! A tensor's `data` in JSON.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use half::{bf16, f16};

use super::Reader;
use crate::{
    Datatype, Shape, Tensor, TensorError, push_string,
    request::{Result, bad},
    tensor::element_count,
};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

const QUOTED_NAN: &[u8] = b"\"NaN\"";

/// Values that have been read, but not yet compared with the declared shape.
pub struct Values {
    datatype: Datatype,
    data: Vec<u8>,
    count: usize,
    /// The length of the arrays at each depth.
    nesting: Shape,
}

impl Values {
    pub fn read(reader: &mut Reader, datatype: Datatype) -> Result<Self> {
        let mut values = Self { datatype, data: Vec::new(), count: 0, nesting: Shape::new() };
        macro_rules! integers {
            ($type:ty) => {{
                let what = format!("a whole number from {} to {} ({datatype})", <$type>::MIN, <$type>::MAX);
                values.fill(reader, |reader| reader.integer(&what).map(<$type>::to_le_bytes))
            }};
        }
        macro_rules! floats {
            ($name:literal, $narrow:expr) => {
                values.fill(reader, |reader| {
                    reader.scalar(concat!("a number in the range of ", $name), |text| {
                        // Strict JSON has no other way to say that a number is missing.
                        let quoted = || text.starts_with(QUOTED_NAN).then(|| (f32::NAN.into(), QUOTED_NAN.len()));
                        let (wide, length) = fast_float2::parse_partial(text).ok().or_else(quoted)?;
                        let value = $narrow(wide);
                        // Infinity must be spelled out. Digits that overflow are a mistake.
                        let overflowed = value.is_infinite() && !text[length - 1].is_ascii_alphabetic();
                        (!overflowed).then_some((value.to_le_bytes(), length))
                    })
                })
            };
        }
        match datatype {
            Datatype::Bool => values.fill(reader, |reader| Ok([u8::from(reader.boolean()?)])),
            Datatype::Uint8 => integers!(u8),
            Datatype::Uint16 => integers!(u16),
            Datatype::Uint32 => integers!(u32),
            Datatype::Uint64 => integers!(u64),
            Datatype::Int8 => integers!(i8),
            Datatype::Int16 => integers!(i16),
            Datatype::Int32 => integers!(i32),
            Datatype::Int64 => integers!(i64),
            Datatype::Fp16 => floats!("FP16", f16::from_f64),
            Datatype::Bf16 => floats!("BF16", bf16::from_f64),
            Datatype::Fp32 => floats!("FP32", <f32 as From<f32>>::from),
            Datatype::Fp64 => floats!("FP64", <f64 as From<f64>>::from),
            Datatype::Bytes => values.walk(reader, 0, &mut read_string),
        }?;
        Ok(values)
    }

    /// The start of a tensor that comes a row at a time.
    pub fn no_rows(datatype: Datatype) -> Self {
        Self { datatype, data: Vec::new(), count: 0, nesting: [0][..].into() }
    }

    pub fn read_row(&mut self, reader: &mut Reader) -> Result<()> {
        let row = Self::read(reader, self.datatype)?;
        if self.rows() == 0 {
            self.nesting.extend_from_slice(&row.nesting);
        } else if self.nesting[1..] != row.nesting[..] {
            return Err(bad!(
                "expected the shape {:?} of the rows before, found {:?}",
                &self.nesting[1..],
                row.nesting
            ));
        }
        self.data.extend(row.data);
        (self.nesting[0], self.count) = (self.rows() + 1, self.count + row.count);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.nesting.first().copied().unwrap_or(0)
    }

    pub fn nesting(&self) -> &Shape {
        &self.nesting
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.data
    }

    fn fill<const WIDTH: usize>(
        &mut self,
        reader: &mut Reader,
        element: impl Fn(&mut Reader) -> Result<[u8; WIDTH]>,
    ) -> Result<()> {
        self.walk(reader, 0, &mut |reader, data| element(reader).map(|bytes| data.extend_from_slice(&bytes)))
    }

    /// Reads arrays of equal length nested to one depth, or a bare value.
    fn walk(
        &mut self,
        reader: &mut Reader,
        depth: usize,
        element: &mut impl FnMut(&mut Reader, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        const UNSEEN: usize = usize::MAX;
        if depth == 0 && reader.peek() != Some(b'[') {
            self.count = 1;
            return element(reader, &mut self.data);
        }
        if depth == self.nesting.len() {
            self.nesting.push(UNSEEN);
        }
        let mut length = 0;
        reader.array(|reader| {
            length += 1;
            // The first value fixes the depth; from then on a bracket too many or too few is an error.
            if depth + 1 < self.nesting.len() || (self.count == 0 && reader.peek() == Some(b'[')) {
                return self.walk(reader, depth + 1, element);
            }
            let plain = if self.datatype == Datatype::Fp32 { reader.plain_floats(&mut self.data) } else { 0 };
            (length, self.count) = (length + plain, self.count + plain + 1);
            element(reader, &mut self.data)
        })?;
        match std::mem::replace(&mut self.nesting[depth], length) {
            expected if expected == UNSEEN || expected == length => Ok(()),
            expected => Err(bad!("expected {expected} elements in every nested array, found one with {length}")),
        }
    }

    /// The error continues a sentence that starts with the tensor's name.
    pub fn into_tensor(self, shape: Shape) -> std::result::Result<Tensor, String> {
        let expected = element_count(&shape).map_err(|error| error.to_string())?;
        if expected != self.count {
            return Err(TensorError::Count { shape: shape.to_vec(), expected, found: self.count }.to_string());
        }
        // Axes may be flattened together, but [3, 2] is not a way to write [2, 3].
        if expected > 0 && !running_products(&self.nesting).all(|n| running_products(&shape).any(|s| s == n)) {
            return Err(format!("has data nested as {:?}, but its shape is {shape:?}", self.nesting));
        }
        Ok(Tensor::unchecked(self.datatype, shape, self.data.into()))
    }
}

fn running_products(dims: &[usize]) -> impl Iterator<Item = usize> {
    (0..=dims.len()).map(|axes| dims[..axes].iter().product())
}

pub fn read_base64(reader: &mut Reader) -> Result<Vec<u8>> {
    BASE64.decode(&*reader.string()?).map_err(|error| bad!("expected base64: {error}"))
}

/// Text, or `{"b64": ...}` as TensorFlow Serving writes bytes.
fn read_string(reader: &mut Reader, data: &mut Vec<u8>) -> Result<()> {
    if reader.peek() != Some(b'{') {
        return reader.string().map(|string| push_string(data, string.as_bytes()));
    }
    let mut bytes = None;
    reader.object(
        |reader, key| if key == "b64" { read_base64(reader).map(|given| bytes = Some(given)) } else { reader.skip() },
    )?;
    bytes.map(|bytes| push_string(data, &bytes)).ok_or_else(|| bad!("expected a string, or an object with 'b64'"))
}
