//! The file that holds a search space.

use anser_client::types::SweepParameter;
use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

pub fn parse(text: &str) -> Result<Vec<SweepParameter>> {
    let entry = |(name, value): (String, Value)| {
        let option = if name.starts_with('-') { name } else { format!("--{name}") };
        let domain = domain(value).with_context(|| option.clone())?;
        Ok(SweepParameter { option, ..domain })
    };
    text.parse::<Table>()?.into_iter().map(entry).collect()
}

fn domain(value: Value) -> Result<SweepParameter> {
    let values = |values: Vec<Value>| {
        let values = values.into_iter().map(word).collect::<Result<_>>()?;
        Ok(SweepParameter { values: Some(values), ..SweepParameter::default() })
    };
    match value {
        Value::String(word) if word.eq_ignore_ascii_case("switch") => {
            Ok(SweepParameter { switch: true, ..Default::default() })
        }
        Value::Table(range) => {
            let mut range: Table = range.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
            let (low, high, log) = (range.remove("low"), range.remove("high"), range.remove("log"));
            ensure!(
                range.is_empty(),
                "a range has low, high and log, and no {}",
                range.keys().next().map_or("", |it| it)
            );
            let integer = [&low, &high].into_iter().all(|end| end.as_ref().is_some_and(Value::is_integer));
            let number = |end: Option<Value>| {
                let number = end.and_then(|end| end.as_float().or(end.as_integer().map(|whole| whole as f64)));
                number.filter(|it| it.is_finite()).map(Some).context("a range needs the numbers low and high")
            };
            let log = log.map_or(Some(false), |log| log.as_bool()).context("log is true or false")?;
            Ok(SweepParameter { low: number(low)?, high: number(high)?, log, integer, ..Default::default() })
        }
        Value::Array(several) => values(several),
        one => values(vec![one]),
    }
}

fn word(value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Array(_) | Value::Table(_) => bail!("a value is a number or a text"),
        other => Ok(other.to_string()),
    }
}
