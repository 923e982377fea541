//! NumPy's `.npy`: one array, with a row for each vector.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter},
    path::Path,
};

use anser_client::types::VectorItem;
use npyz::{Deserialize, NpyFile, NpyWriter, Order, WriteOptions, WriterBuilder};

use crate::{Result, Sink, Source, bad, encode, take_values};

type Values = Box<dyn Iterator<Item = io::Result<f32>>>;
type Array = NpyFile<BufReader<File>>;

/// Its rows' ids are their numbers, from 0.
pub fn read(path: &Path) -> Result<Source> {
    let array = NpyFile::new(BufReader::new(File::open(path)?))?;
    let (&[count, width @ (1..)], order) = (array.shape(), array.order()) else {
        return Err(bad!("its array has the shape {:?}, but needs two axes: a row for each vector", array.shape()));
    };
    if count.saturating_mul(width).saturating_mul(array.dtype().num_bytes().unwrap_or(1) as u64)
        > path.metadata()?.len()
    {
        return Err(bad!("it is cut short"));
    }
    let (rows, width, mut values) = (count as usize, width as usize, values_of(array)?);
    if order == Order::Fortran {
        // Such as a transposed array, or the values of a pandas frame. No row is whole before the file's end.
        let columns: Vec<_> = values.collect::<io::Result<_>>()?;
        values = Box::new((0..rows * width).map(move |at| Ok(columns[at % width * rows + at / width])));
    }
    let item = move |row: usize| {
        let vector: io::Result<Vec<_>> = values.by_ref().take(width).collect();
        let vector = vector.map_err(|error| bad!("it is cut short or unreadable at row {row}: {error}"))?;
        Ok(VectorItem { id: row.to_string(), vector_base64: Some(encode(vector)), ..VectorItem::default() })
    };
    Ok(Source { count, items: Box::new((0..rows).map(item)) })
}

#[expect(clippy::result_large_err, reason = "the library hands the array back")]
fn values_of(array: Array) -> Result<Values> {
    fn read_as<T: Deserialize + 'static>(array: Array, widen: fn(T) -> f32) -> std::result::Result<Values, Array> {
        Ok(Box::new(array.try_data()?.map(move |value| value.map(widen))))
    }
    let kinds: [fn(Array) -> _; 11] = [
        |array| read_as::<f32>(array, f32::from),
        |array| read_as::<f64>(array, |it| it as f32),
        |array| read_as::<half::f16>(array, f32::from),
        |array| read_as::<i8>(array, f32::from),
        |array| read_as::<u8>(array, f32::from),
        |array| read_as::<i16>(array, f32::from),
        |array| read_as::<u16>(array, f32::from),
        |array| read_as::<u32>(array, |it| it as f32),
        |array| read_as::<u64>(array, |it| it as f32),
        |array| read_as::<i32>(array, |it| it as f32),
        |array| read_as::<i64>(array, |it| it as f32),
    ];
    let mut array = array;
    for read in kinds {
        match read(array) {
            Ok(values) => return Ok(values),
            Err(other) => array = other,
        }
    }
    Err(bad!("its values are of the type {}; save them as float32", array.dtype().descr()))
}

pub struct Writer(NpyWriter<f32, BufWriter<File>>);

impl Writer {
    pub fn new(file: File, dimension: u32) -> Result<Self> {
        Ok(Self(WriteOptions::new().default_dtype().writer(BufWriter::new(file)).begin_2d(dimension.into())?))
    }
}

impl Sink for Writer {
    fn write(&mut self, items: Vec<VectorItem>) -> Result<()> {
        items.into_iter().try_for_each(|mut item| Ok(self.0.extend(take_values(&mut item)?)?))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.0.finish()?)
    }
}
