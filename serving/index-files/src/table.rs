//! Parquet.

use std::{
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    path::Path,
    sync::Arc,
};

use anser_client::types::VectorItem;
use chrono::{DateTime, SecondsFormat, Utc};
use parquet::{
    basic::{Compression, LogicalType},
    data_type::{ByteArray, ByteArrayType, DataType, FloatType},
    file::{
        properties::WriterProperties,
        reader::{FileReader, SerializedFileReader},
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    record::{Field, Row},
    schema::{parser::parse_message_type, types::Type},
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
    let about = file.metadata().file_metadata();
    let (count, schema) = (about.num_rows().unsigned_abs(), about.schema_descr().root_schema_ptr());
    let mut rows = file.into_iter();
    let item = move |number: usize| {
        let item_in = |row: Row| {
            let fields = row.into_columns().into_iter().zip(schema.get_fields());
            let cells = fields.filter(|((name, _), _)| columns.wants(name)).map(|((name, field), column)| {
                let unfit =
                    || bad!("its column {name:?} holds bytes that are no text; leave it out with --skip-column");
                cell(&field, column, columns.may_be_vector(&name)).ok_or_else(unfit).map(|cell| (name, cell))
            });
            columns.item(number, cells.collect::<Result<_>>()?)
        };
        // The library panics at a type that it does not know, such as an interval, and at some damage.
        let item = catch_unwind(AssertUnwindSafe(|| Some(rows.next()?.map_err(Into::into).and_then(item_in))));
        let item = item.unwrap_or_else(|_| Some(Err(bad!("it is damaged, or has a column of an unknown type"))))?;
        Some(item.map_err(|fault| bad!("row {number}: {fault}")))
    };
    Ok(Source { count, items: Box::new((0..).map_while(item)) })
}

fn cell(field: &Field, column: &Type, is_vector: bool) -> Option<Cell> {
    let float = |field: &Field| match *field {
        Field::Float(value) => Some(value),
        Field::Float16(value) => Some(value.into()),
        Field::Double(value) => Some(value as f32),
        _ => None,
    };
    let floats = match field {
        Field::ListInternal(list) if is_vector => list.elements().iter().map(float).collect(),
        _ => None,
    };
    floats.map(Cell::Floats).or_else(|| json(field, column).map(Cell::Json))
}

/// As a person would write it in a filter, which the library's own JSON is not.
fn json(field: &Field, column: &Type) -> Option<Value> {
    let time = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::AutoSi, true).into();
    Some(match (field, kind_of_values(column)) {
        (&Field::Float(value), _) => value.to_string().parse::<f64>().ok().into(),
        (Field::Decimal(_), _) => field.to_string().parse::<f64>().ok().into(),
        (&Field::TimestampMillis(count), _) => DateTime::from_timestamp_millis(count).map_or(Value::Null, time),
        (&Field::TimestampMicros(count), _) => DateTime::from_timestamp_micros(count).map_or(Value::Null, time),
        (&Field::Long(nanos), Some(LogicalType::Timestamp { .. })) => time(DateTime::from_timestamp_nanos(nanos)),
        (Field::Bytes(bytes), Some(LogicalType::Uuid)) => uuid::Uuid::from_slice(bytes.data()).ok()?.to_string().into(),
        (Field::Bytes(bytes), _) => bytes.as_utf8().ok()?.into(),
        (Field::ListInternal(list), _) => list.elements().iter().map(|it| json(it, column)).collect::<Option<_>>()?,
        (Field::Group(row), _) => {
            let members = row.get_column_iter().zip(column.get_fields());
            Value::Object(
                members.map(|((name, it), member)| Some((name.clone(), json(it, member)?))).collect::<Option<_>>()?,
            )
        }
        _ => field.to_json_value(),
    })
}

fn kind_of_values(column: &Type) -> Option<&LogicalType> {
    match column {
        Type::GroupType { fields, .. } => kind_of_values(fields.first()?),
        Type::PrimitiveType { basic_info, .. } => basic_info.logical_type_ref(),
    }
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
