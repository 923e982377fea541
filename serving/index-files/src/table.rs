//! Parquet.

use std::{
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use anser_client::types::VectorItem;
use parquet::{
    basic::Compression,
    data_type::{ByteArray, ByteArrayType, DataType, FloatType},
    file::{
        properties::WriterProperties,
        reader::{FileReader, SerializedFileReader},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    record::Field,
    schema::parser::parse_message_type,
};
use serde_json::Value;

use crate::{Columns, Result, Sink, Source, bad, columns::Cell, take_values};

const SCHEMA: &str = "message vectors {
    required binary id (STRING);
    required group vector (LIST) { repeated group list { required float element; } }
    optional binary text (STRING);
    required binary metadata (STRING);
}";

pub fn read(path: &Path, columns: Columns) -> Result<Source> {
    let file = SerializedFileReader::new(File::open(path)?)?;
    let count = file.metadata().file_metadata().num_rows().unsigned_abs();
    let mut rows = file.into_iter();
    let item = move |number: usize| {
        // The library panics at a type that it does not know, such as an interval, and at some damage.
        let mut next = || Some(rows.next()?.map(|row| Vec::from_iter(row.into_columns().into_iter().map(cell))));
        let unknown = |_| Some(Err(bad!("it is damaged, or has a column of an unknown type")));
        let cells = catch_unwind(AssertUnwindSafe(|| Some(next()?.map_err(Into::into)))).unwrap_or_else(unknown)?;
        Some(cells.and_then(|cells| columns.item(number, cells)).map_err(|fault| bad!("row {number}: {fault}")))
    };
    Ok(Source { count, items: Box::new((0..).map_while(item)) })
}

fn cell((name, field): (String, Field)) -> (String, Cell) {
    let float = |field: &Field| match *field {
        Field::Float(value) => Some(value),
        Field::Float16(value) => Some(value.into()),
        _ => None,
    };
    let floats =
        if let Field::ListInternal(list) = &field { list.elements().iter().map(float).collect() } else { None };
    (name, floats.map_or_else(|| Cell::Json(field.to_json_value()), Cell::Floats))
}

pub struct Writer(SerializedFileWriter<File>);

impl Writer {
    pub fn new(file: File) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
        Ok(Self(SerializedFileWriter::new(file, Arc::new(parse_message_type(SCHEMA)?), Arc::new(properties.build()))?))
    }
}

impl Sink for Writer {
    fn write(&mut self, mut items: Vec<VectorItem>) -> Result<()> {
        let vectors = items.iter_mut().map(take_values).collect::<Result<Vec<_>>>()?;
        let strings = |of: fn(&VectorItem) -> Option<String>| {
            Vec::from_iter(items.iter().filter_map(of).map(|text| ByteArray::from(text.into_bytes())))
        };
        // Parquet's levels: 0 begins a row, and 1 says that a value is there.
        let goes_on: Vec<_> = vectors.iter().flat_map(|it| (0..it.len()).map(|at| i16::from(at > 0))).collect();
        let has_text: Vec<_> = items.iter().map(|item| i16::from(item.text.is_some())).collect();

        let mut group = self.0.next_row_group()?;
        write_column::<ByteArrayType>(&mut group, &strings(|it| Some(it.id.clone())), None, None)?;
        write_column::<FloatType>(&mut group, &vectors.concat(), Some(&vec![1; goes_on.len()]), Some(&goes_on))?;
        write_column::<ByteArrayType>(&mut group, &strings(|it| it.text.clone()), Some(&has_text), None)?;
        let metadata = strings(|it| Some(Value::from(it.metadata.clone()).to_string()));
        write_column::<ByteArrayType>(&mut group, &metadata, None, None)?;
        Ok(group.close().map(drop)?)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(self.0.close().map(drop)?)
    }
}

fn write_column<T: DataType>(
    group: &mut SerializedRowGroupWriter<File>,
    values: &[T::T],
    definition_levels: Option<&[i16]>,
    repetition_levels: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.ok_or_else(|| bad!("the schema lacks a column"))?;
    column.typed::<T>().write_batch(values, definition_levels, repetition_levels)?;
    Ok(column.close()?)
}
