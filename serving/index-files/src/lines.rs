//! JSON Lines: an object on each line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    path::Path,
};

use anser_client::types::VectorItem;
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::{Map, Value};

use crate::{Columns, Result, Sink, Source, bad, columns::Cell, take_values};

const MAX_LINE_BYTES: u64 = 4 << 20;
const KINDS: &str = "the file must be NumPy, Parquet or JSON Lines";

pub fn read(path: &Path, columns: Columns) -> Result<Source> {
    let count = filled_lines(path)?.try_fold(0, |count, line| line.map(|_| count + 1))?;
    let item = move |(row, line): (usize, Result<(usize, String)>)| {
        let (number, line) = line?;
        let fields: Map<String, Value> = serde_json::from_str(&line).map_err(|error| {
            let column = error.column();
            match line
                .get(column.saturating_sub(1)..)
                .is_some_and(|it| it.starts_with("NaN") || it.starts_with("Infinity"))
            {
                true => bad!("line {number} has NaN or Infinity, at column {column}"),
                false => bad!("line {number} is no JSON object, at column {column}; {KINDS}"),
            }
        })?;
        let cells = fields.into_iter().filter(|(name, _)| columns.wants(name));
        let cells = cells.map(|(name, value)| (name, Cell::Json(value))).collect();
        columns.item(row, cells).map_err(|fault| bad!("line {number}: {fault}"))
    };
    Ok(Source { count, items: Box::new(filled_lines(path)?.enumerate().map(item)) })
}

/// With their numbers, from 1.
fn filled_lines(path: &Path) -> Result<impl Iterator<Item = Result<(usize, String)>> + use<>> {
    let mut text = BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path)?));
    let next = move |number| {
        let mut line = String::new();
        match text.by_ref().take(MAX_LINE_BYTES).read_line(&mut line) {
            Ok(0) => None,
            Ok(length) if (length as u64) < MAX_LINE_BYTES => Some(Ok((number, line))),
            Ok(_) => Some(Err(bad!("line {number} is over the limit of {MAX_LINE_BYTES} bytes"))),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Some(Err(bad!("line {number} is not UTF-8; {KINDS}")))
            }
            Err(error) => Some(Err(error.into())),
        }
    };
    Ok((1..).map_while(next).filter(|line| !line.as_ref().is_ok_and(|(_, text)| text.trim().is_empty())))
}

pub struct Writer(BufWriter<File>);

impl Writer {
    pub fn new(file: File) -> Self {
        Self(BufWriter::new(file))
    }
}

impl Sink for Writer {
    fn write(&mut self, items: Vec<VectorItem>) -> Result<()> {
        for mut item in items {
            item.vector = Some(take_values(&mut item)?);
            serde_json::to_writer(&mut self.0, &item).map_err(io::Error::from)?;
            self.0.write_all(b"\n")?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        Ok(self.0.flush()?)
    }
}
