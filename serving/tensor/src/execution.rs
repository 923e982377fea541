//! The ways in which a worker can run one and the same model.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Execution {
    pub provider: Provider,
    pub precision: Precision,
    /// Absent for all the worker's.
    pub threads: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    #[default]
    Cpu,
    OpenVino,
    Cuda,
    TensorRt,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// As in the model's file.
    #[default]
    Original,
    Int8,
}

impl Provider {
    pub fn needs_gpu(self) -> bool {
        matches!(self, Self::Cuda | Self::TensorRt)
    }
}

impl fmt::Display for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.provider, if self.precision == Precision::Int8 { " in INT8" } else { "" })?;
        self.threads.map_or(Ok(()), |threads| write!(f, " with threads set to {threads}"))
    }
}
