//! The options that a sweep varies, and the values that each can have.

use anser_base::Result;
use serde::{Deserialize, Serialize};

use crate::spec::require;

const MAX_PARAMETERS: usize = 32;
const MAX_VALUES: usize = 100;
const MAX_TEXT_BYTES: usize = 200;
/// Whole numbers up to this are exact as floats.
const LARGEST: f64 = 1e15;
/// Of a range, on a grid.
const GRID_POINTS: u32 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// As the script takes it, such as `--lr`.
    pub option: String,
    pub domain: Domain,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Domain {
    Range {
        low: f64,
        high: f64,
        is_log: bool,
        is_whole: bool,
    },
    Values(Vec<String>),
    /// A flag that is given or left out.
    Switch,
}

/// For each parameter, a number of its range or the index of a value.
pub(crate) type Point = Vec<f64>;

pub(crate) fn check(space: &[Parameter]) -> Result<()> {
    require((1..=MAX_PARAMETERS).contains(&space.len()), || {
        format!("a sweep varies from 1 to {MAX_PARAMETERS} options")
    })?;
    let is_short = |text: &str| text.len() <= MAX_TEXT_BYTES && !text.contains('\0');
    for (index, Parameter { option, domain }) in space.iter().enumerate() {
        let is_plain = option.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let has_name = option.starts_with('-') && !option.trim_start_matches('-').is_empty();
        require(has_name && is_plain && is_short(option), || format!("'{option:.140}' is no option, such as --lr"))?;
        require(space[..index].iter().all(|other| other.option != *option), || format!("{option} is given twice"))?;
        match *domain {
            Domain::Range { low, high, is_log, is_whole } => {
                require(-LARGEST <= low && low < high && high <= LARGEST, || {
                    format!("{option} needs a low below its high, both within 10^15 of 0")
                })?;
                require(!is_log || low > 0.0, || format!("{option} is on a log scale, so its low must be above 0"))?;
                require(!is_whole || low.fract() == 0.0 && high.fract() == 0.0, || {
                    format!("{option} takes whole numbers, so its low and high must be whole")
                })?;
            }
            Domain::Values(ref values) => {
                require((1..=MAX_VALUES).contains(&values.len()) && values.iter().all(|it| is_short(it)), || {
                    format!("{option} can have from 1 to {MAX_VALUES} values, of {MAX_TEXT_BYTES} bytes each")
                })?;
            }
            Domain::Switch => {}
        }
    }
    Ok(())
}

impl Domain {
    /// Within the range, and with no more digits than a person would type.
    pub(crate) fn tidy(&self, number: f64) -> f64 {
        match *self {
            Self::Range { low, high, is_whole: true, .. } => number.round().clamp(low, high),
            Self::Range { low, high, .. } => format!("{number:.5e}").parse().unwrap_or(number).clamp(low, high),
            _ => number,
        }
    }

    pub(crate) fn grid(&self) -> Vec<f64> {
        let mut numbers: Vec<_> = match *self {
            Self::Range { low, high, is_log, .. } => (0..GRID_POINTS)
                .map(|point| f64::from(point) / f64::from(GRID_POINTS - 1))
                .map(|part| if is_log { low.powf(1.0 - part) * high.powf(part) } else { low + part * (high - low) })
                .map(|number| self.tidy(number))
                .collect(),
            Self::Values(ref values) => (0..values.len()).map(|index| index as f64).collect(),
            Self::Switch => vec![0.0, 1.0],
        };
        numbers.dedup();
        numbers
    }
}

impl Parameter {
    pub(crate) fn value(&self, number: f64) -> String {
        match &self.domain {
            Domain::Range { is_whole: true, .. } => (number as i64).to_string(),
            Domain::Range { .. } => format!("{number:?}"),
            Domain::Values(values) => values.get(number as usize).cloned().unwrap_or_default(),
            Domain::Switch => (number > 0.0).to_string(),
        }
    }

    /// Joined to its option, a value that starts with `-` is not taken for another.
    pub(crate) fn arguments(&self, number: f64) -> Vec<String> {
        match self.domain {
            Domain::Switch => Vec::from_iter((number > 0.0).then(|| self.option.clone())),
            _ if self.option.starts_with("--") => vec![format!("{}={}", self.option, self.value(number))],
            _ => vec![self.option.clone(), self.value(number)],
        }
    }
}
