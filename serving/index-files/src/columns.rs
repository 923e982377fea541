//! Which of a row's columns is the id, the vector and the text. The rest are its metadata.

use anser_client::types::VectorItem;
use serde_json::{Map, Value};

use crate::{Result, bad, encode};

const ID_NAMES: &[&str] = &["id", "_id"];
const VECTOR_NAMES: &[&str] = &["vector", "vector_base64", "vectors", "embedding", "embeddings", "emb", "values"];
const TEXT_NAMES: &[&str] = &["text"];
const METADATA_NAMES: &[&str] = &["metadata"];
/// Where pandas keeps the labels of a frame's rows.
const PANDAS_INDEX: &str = "__index_level_";

/// Those that are not named go by their usual names, in any letter case.
#[derive(Debug, Clone, Default)]
pub struct Columns {
    pub id: Option<String>,
    pub vector: Option<String>,
    pub text: Option<String>,
    pub skipped: Vec<String>,
    /// Whether a row may do without an id, and have its number from 0.
    pub numbers_rows: bool,
}

/// A list of floats is kept apart from JSON, which is slow for one, and has no NaN.
pub(crate) enum Cell {
    Floats(Vec<f32>),
    Json(Value),
}

impl Cell {
    fn into_json(self) -> Value {
        match self {
            Self::Floats(values) => values.into(),
            Self::Json(value) => value,
        }
    }
}

struct Row(Vec<(String, Cell)>);

impl Row {
    /// A null counts as absent.
    fn take(&mut self, chosen: Option<&str>, usual: &[&str], flag: &str) -> Result<Option<Cell>> {
        let is_it = |name: &str| match chosen {
            Some(chosen) if self.0.iter().any(|(name, _)| name == chosen) => name == chosen,
            Some(chosen) => is_named(name, chosen),
            None => usual.iter().any(|it| is_named(name, it)),
        };
        match Vec::from_iter((0..self.0.len()).filter(|&at| is_it(&self.0[at].0)))[..] {
            [] => chosen.map_or(Ok(None), |name| Err(bad!("it has no column {name:?}, only {}", self.names()))),
            [at] => Ok(Some(self.0.remove(at).1).filter(|cell| !matches!(cell, Cell::Json(Value::Null)))),
            [one, other, ..] => Err(bad!("both {:?} and {:?} could be meant{flag}", self.0[one].0, self.0[other].0)),
        }
    }

    fn names(&self) -> String {
        format!("{:.500}", format!("{:?}", Vec::from_iter(self.0.iter().map(|(name, _)| name))))
    }
}

impl Columns {
    pub(crate) fn wants(&self, name: &str) -> bool {
        !name.starts_with(PANDAS_INDEX) && !self.skipped.iter().any(|it| is_named(name, it))
            || self.id.as_deref() == Some(name)
    }

    pub(crate) fn may_be_vector(&self, name: &str) -> bool {
        self.vector.as_ref().map_or_else(|| VECTOR_NAMES.iter().any(|it| is_named(name, it)), |it| is_named(name, it))
    }

    pub(crate) fn names_any(&self) -> bool {
        self.id.is_some() || self.vector.is_some() || self.text.is_some() || !self.skipped.is_empty()
    }

    pub(crate) fn item(&self, number: usize, cells: Vec<(String, Cell)>) -> Result<VectorItem> {
        let (mut row, mut item) = (Row(cells), VectorItem::default());
        item.id = match row.take(self.id.as_deref(), ID_NAMES, "; say which with --id-column")?.map(Cell::into_json) {
            Some(Value::String(id)) => id,
            Some(Value::Number(id)) => whole_number(&id).ok_or_else(|| bad!("its id {id} is not a whole number"))?,
            Some(_) => return Err(bad!("its id is neither a string nor a whole number")),
            None if self.numbers_rows => number.to_string(),
            None => {
                let advice = "name a column with --id-column, or give --row-ids or --ids";
                return Err(bad!("it has no id, only {}; {advice}", row.names()));
            }
        };
        item.text = match row.take(self.text.as_deref(), TEXT_NAMES, "; say which with --text-column")? {
            Some(Cell::Json(Value::String(text))) => Some(text).filter(|text| !text.is_empty()),
            Some(_) => return Err(bad!("its text is not a string")),
            None => None,
        };
        let vector = row.take(self.vector.as_deref(), VECTOR_NAMES, "; say which with --vector-column")?;
        item.vector_base64 = vector.map(vector_in).transpose()?;
        if item.vector_base64.is_none() && item.text.is_none() {
            let advice = "name a column with --vector-column or --text-column";
            return Err(bad!("it has neither a vector nor a text, only {}; {advice}", row.names()));
        }
        let nested = row.take(None, METADATA_NAMES, "")?.map(metadata_in).transpose()?.unwrap_or_default();
        let fields = nested.into_iter().chain(row.0.into_iter().map(|(name, cell)| (name, cell.into_json())));
        // A table has every column in every row.
        item.metadata = fields.filter(|(_, value)| !value.is_null()).collect();
        Ok(item)
    }
}

fn is_named(column: &str, name: &str) -> bool {
    column.trim().eq_ignore_ascii_case(name)
}

/// pandas makes floats of a column of integers that has a gap.
fn whole_number(number: &serde_json::Number) -> Option<String> {
    const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
    let from_float = || number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < LARGEST_EXACT).map(|it| it as i128);
    number.as_i128().or_else(from_float).map(|whole| whole.to_string())
}

fn vector_in(cell: Cell) -> Result<String> {
    let not_numbers = || bad!("its vector is not a list of numbers");
    match cell {
        Cell::Floats(values) => Ok(encode(values)),
        Cell::Json(Value::Array(values)) => {
            let numbers: Option<Vec<_>> = values.iter().map(|it| Some(it.as_f64()? as f32)).collect();
            numbers.map(encode).ok_or_else(not_numbers)
        }
        // As a table that was once a CSV file has it.
        Cell::Json(Value::String(text)) if text.trim_start().starts_with('[') => {
            serde_json::from_str::<Vec<f32>>(&text).map(encode).map_err(|_| not_numbers())
        }
        Cell::Json(Value::String(base64)) => Ok(base64),
        Cell::Json(_) => Err(not_numbers()),
    }
}

fn metadata_in(cell: Cell) -> Result<Map<String, Value>> {
    match cell.into_json() {
        Value::Object(fields) => Some(fields),
        Value::String(json) if json.trim().is_empty() => Some(Map::new()),
        Value::String(json) => serde_json::from_str(&json).ok(),
        _ => None,
    }
    .ok_or_else(|| bad!("its column 'metadata' holds no JSON object"))
}
