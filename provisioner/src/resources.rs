use anser_base::{Code, Name, Result};
use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Hardware, placement::WHOLE};

/// What a workload asks for. Zero is nothing asked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    /// Thousandths of a core.
    pub cpu_millis: u32,
    pub memory_bytes: u64,
    /// Thousandths of a GPU.
    pub gpu_millis: u32,
    pub gpu_type: Option<Name>,
    pub isolation: Isolation,
}

/// What stands between a workload and its neighbours. Each has its own driver and machines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Display, EnumString)]
#[derive(Serialize, Deserialize, DeriveValueType)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Isolation {
    #[default]
    Container,
    Vm,
}

impl Resources {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Names the GPU's type as the operator does, and picks the first if none was chosen.
    pub fn on(self, hardware: &Hardware) -> Result<Self> {
        if self.gpu_millis == 0 {
            let needless = Code::InvalidRequest.because("gpu_type needs a gpu above 0");
            return if self.gpu_type.is_some() { Err(needless) } else { Ok(self) };
        }
        if self.isolation == Isolation::Vm && !self.gpu_millis.is_multiple_of(WHOLE) {
            return Err(Code::InvalidRequest.because("a VM takes whole GPUs"));
        }
        let tier = if self.isolation == Isolation::Vm { " for VMs" } else { "" };
        let types = || hardware.gpu_types.iter().map(Name::as_str);
        let suits = |offered: &str| self.gpu_type.as_ref().is_none_or(|it| it.as_str().eq_ignore_ascii_case(offered));
        match types().position(suits) {
            Some(index) => Ok(Self { gpu_type: Some(hardware.gpu_types[index].clone()), ..self }),
            None if hardware.gpu_types.is_empty() => {
                Err(Code::InvalidRequest.because(format!("this server offers no GPU{tier}")))
            }
            None => {
                let types = types().collect::<Vec<_>>().join(", ");
                Err(Code::InvalidRequest
                    .because(format!("this server has no GPU of that type{tier}; it offers {types}")))
            }
        }
    }
}

impl std::fmt::Display for Resources {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} CPU and {} of memory",
            f64::from(self.cpu_millis) / 1000.0,
            bytesize::ByteSize(self.memory_bytes)
        )?;
        self.gpu_type
            .iter()
            .try_for_each(|kind| write!(f, " with {} GPU of the type {kind}", f64::from(self.gpu_millis) / 1000.0))
    }
}
