//! Reads a filter, such as `{"lang": {"$in": ["en", "de"]}, "year": {"$gte": 2020}}`.
//!
//! All of an object's fields must hold. A bare value means `$eq`, and a bare list `$in`. A field's operators may leave
//! out the `$`. An item's list matches if one of its values does; `$ne` and `$nin` also match where the field is absent.

use std::ops::Bound;

use serde_json::{Map, Value};

use crate::metadata::{Term, values_of};

const MAX_DEPTH: usize = 8;
const MAX_CONDITIONS: usize = 100;
const MAX_VALUES: usize = 10_000;
const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Filter(pub Node);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Has(String),
    OneOf(String, Vec<Term>),
    /// At least one end is bounded, and both by the same kind of term.
    Within(String, Bound<Term>, Bound<Term>),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadFilter {
    #[error(
        "a filter can have {MAX_CONDITIONS} conditions, {MAX_VALUES} values, {MAX_DEPTH} levels and {MAX_BYTES} bytes"
    )]
    TooLarge,
    #[error("a filter must be an object, such as {{\"lang\": \"en\"}}")]
    NotAnObject,
    #[error("the filter is not JSON with finite numbers: {0}")]
    Unreadable(String),
    #[error(
        "{0:.80} is no operator here; a field takes $eq, $ne, $in, $nin, $gt, $gte, $lt, $lte and $exists, and filters are joined by $and, $or and $not"
    )]
    UnknownOperator(String),
    #[error("in the filter, {name:.80} needs {wanted}")]
    Operand { name: String, wanted: &'static str },
}

impl Filter {
    pub fn parse(json: &[u8]) -> Result<Self, BadFilter> {
        if json.len() > MAX_BYTES {
            return Err(BadFilter::TooLarge);
        }
        let json = serde_json::from_slice(json).map_err(|error| BadFilter::Unreadable(error.to_string()))?;
        Parser::default().filter(&json, 1).map(Self)
    }
}

#[derive(Default)]
struct Parser {
    conditions: usize,
    values: usize,
}

impl Parser {
    fn filter(&mut self, json: &Value, depth: usize) -> Result<Node, BadFilter> {
        let fields = json.as_object().ok_or(BadFilter::NotAnObject)?;
        self.conditions += fields.len().max(1);
        if depth > MAX_DEPTH || self.conditions > MAX_CONDITIONS {
            return Err(BadFilter::TooLarge);
        }
        fields.iter().map(|(name, it)| self.condition(name, it, depth)).collect::<Result<_, _>>().map(Node::All)
    }

    fn condition(&mut self, name: &str, operand: &Value, depth: usize) -> Result<Node, BadFilter> {
        match (name, operand) {
            ("$and" | "$or", _) => {
                let parts = operand.as_array().ok_or_else(|| needs(name, "a list of filters"))?;
                let parts = parts.iter().map(|it| self.filter(it, depth + 1)).collect::<Result<_, _>>()?;
                Ok(if name == "$and" { Node::All(parts) } else { Node::Any(parts) })
            }
            ("$not", _) => self.filter(operand, depth + 1).map(not),
            _ if name.starts_with('$') => Err(BadFilter::UnknownOperator(name.into())),
            (_, Value::Object(operators)) if !operators.is_empty() => self.operators(name, operators),
            _ => self.one_of(name, operand),
        }
    }

    fn operators(&mut self, field: &str, operators: &Map<String, Value>) -> Result<Node, BadFilter> {
        let (mut nodes, mut low, mut high) = (Vec::new(), Bound::Unbounded, Bound::Unbounded);
        for (operator, operand) in operators {
            let bound = |end: &mut Bound<Term>, make: fn(Term) -> Bound<Term>| {
                let term = Term::of(operand).filter(|_| !operand.is_boolean() && *end == Bound::Unbounded);
                *end = make(term.ok_or_else(|| needs(field, "one number or string for each end of its range"))?);
                Ok(())
            };
            match operator.strip_prefix('$').unwrap_or(operator) {
                "eq" | "in" => nodes.push(self.one_of(field, operand)?),
                "ne" | "nin" => nodes.push(not(self.one_of(field, operand)?)),
                "gt" => bound(&mut low, Bound::Excluded)?,
                "gte" => bound(&mut low, Bound::Included)?,
                "lt" => bound(&mut high, Bound::Excluded)?,
                "lte" => bound(&mut high, Bound::Included)?,
                "exists" => match operand.as_bool().ok_or_else(|| needs(operator, "true or false"))? {
                    true => nodes.push(Node::Has(field.into())),
                    false => nodes.push(not(Node::Has(field.into()))),
                },
                _ => return Err(BadFilter::UnknownOperator(operator.clone())),
            }
        }
        match [&low, &high].map(is_text) {
            [None, None] => {}
            [Some(a), Some(b)] if a != b => return Err(needs(field, "two numbers or two strings as its range")),
            _ => nodes.push(Node::Within(field.into(), low, high)),
        }
        Ok(Node::All(nodes))
    }

    fn one_of(&mut self, field: &str, operand: &Value) -> Result<Node, BadFilter> {
        let values = values_of(operand);
        self.values += values.len();
        if self.values > MAX_VALUES {
            return Err(BadFilter::TooLarge);
        }
        let terms = values.iter().map(Term::of).collect::<Option<_>>();
        Ok(Node::OneOf(
            field.into(),
            terms.ok_or_else(|| needs(field, "a string, a number, a boolean or a list of those"))?,
        ))
    }
}

/// Nothing, for an open end.
pub(crate) fn is_text(end: &Bound<Term>) -> Option<bool> {
    match end {
        Bound::Included(term) | Bound::Excluded(term) => Some(matches!(term, Term::Text(_))),
        Bound::Unbounded => None,
    }
}

fn not(node: Node) -> Node {
    Node::Not(node.into())
}

fn needs(name: &str, wanted: &'static str) -> BadFilter {
    BadFilter::Operand { name: name.into(), wanted }
}
