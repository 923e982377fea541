//! An item's metadata: a flat JSON object, whose values and lists of values a filter can match.

use ordered_float::OrderedFloat;
use serde_json::{Map, Value};

const MAX_BYTES: usize = 32 << 10;
const MAX_FIELDS: usize = 64;
/// Escapes and white space can make the text that is sent this much longer than the one that is kept.
const MAX_SENT_BYTES: usize = 8 * MAX_BYTES;
/// What a field or a value that no other item has costs in the postings, beyond its text.
const TERM_BYTES: usize = 200;

/// As its JSON text, which takes a fraction of a parsed object's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata(Option<Box<str>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadMetadata {
    #[error("the metadata is over the limit of {MAX_FIELDS} fields or {MAX_BYTES} bytes")]
    TooLarge,
    #[error("the metadata must be a JSON object with finite numbers")]
    NotAnObject,
    #[error("the metadata's field {0:?} must be a string, a number, a boolean or a list of those")]
    Nested(String),
    #[error("the metadata's field {0:?} starts with $, as only a filter's operators do")]
    Reserved(String),
}

/// One value, in the order that ranges follow. The kinds do not mix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Term {
    /// Stands for any value of its field.
    Present,
    Boolean(bool),
    /// The nearest `f64` and what it misses by, so that 1 equals 1.0 while 64-bit ids stay apart.
    Number(OrderedFloat<f64>, i16),
    Text(Box<str>),
}

impl Term {
    pub fn of(value: &Value) -> Option<Self> {
        match value {
            Value::Bool(it) => Some(Self::Boolean(*it)),
            Value::String(it) => Some(Self::Text(it.as_str().into())),
            Value::Number(it) => {
                let nearest = it.as_f64()?;
                let missed_by = it.as_i128().map_or(0, |exact| exact - nearest as i128);
                Some(Self::Number(nearest.into(), missed_by.try_into().ok()?))
            }
            _ => None,
        }
    }
}

impl Metadata {
    /// A null is kept, but counts as absent.
    pub fn parse(json: &[u8]) -> Result<Self, BadMetadata> {
        if json.len() > MAX_SENT_BYTES {
            return Err(BadMetadata::TooLarge);
        }
        let object: Value = serde_json::from_slice(json).map_err(|_| BadMetadata::NotAnObject)?;
        let (fields, text) = (object.as_object().ok_or(BadMetadata::NotAnObject)?, object.to_string());
        if fields.len() > MAX_FIELDS || text.len() > MAX_BYTES {
            return Err(BadMetadata::TooLarge);
        }
        for (name, value) in fields {
            if name.starts_with('$') {
                return Err(BadMetadata::Reserved(name.clone()));
            }
            if values_of(value).iter().any(|it| it.is_array() || it.is_object()) {
                return Err(BadMetadata::Nested(name.clone()));
            }
        }
        Ok(Self((!fields.is_empty()).then(|| text.into())))
    }

    /// Takes back what [`Self::stored`] gave.
    pub fn from_stored(json: Option<String>) -> Self {
        Self(json.map(Into::into))
    }

    pub fn stored(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub(crate) fn posted_bytes(&self) -> usize {
        self.stored().map_or(0, str::len) + self.terms().map(|(_, terms)| TERM_BYTES * (1 + terms.len())).sum::<usize>()
    }

    pub fn as_json(&self) -> &str {
        self.0.as_deref().unwrap_or("{}")
    }

    pub fn fields(&self) -> Map<String, Value> {
        serde_json::from_str(self.as_json()).unwrap_or_default()
    }

    pub(crate) fn terms(&self) -> impl Iterator<Item = (String, Vec<Term>)> {
        self.fields().into_iter().map(|(name, value)| (name, values_of(&value).iter().filter_map(Term::of).collect()))
    }
}

pub(crate) fn values_of(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
