use std::{fmt, str::FromStr};

use anser_base::{Code, Error, Money, Month, Name, Result};
use arrayvec::ArrayString;
use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, FromRepr, VariantNames};

/// Something that is counted and can be priced. The numbers are used in the journal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, FromRepr, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[repr(u8)]
pub enum Meter {
    Requests = 1,
    Tokens = 2,
    InferenceSeconds = 3,
    GpuHours = 4,
    CpuHours = 5,
    MemoryGibHours = 6,
    StorageGibMonths = 7,
    InputTokens = 8,
    OutputTokens = 9,
}

impl Meter {
    pub fn named(name: &str) -> Result<Self> {
        let meters = || Self::VARIANTS.join(", ");
        name.parse().map_err(|_| Code::InvalidRequest.because(format!("unknown meter '{name:.60}'; use {}", meters())))
    }

    /// Usage is counted in whole steps, of which this many make the unit that is priced.
    pub fn steps_per_unit(self, month: Month) -> u64 {
        match self {
            Self::Requests | Self::Tokens | Self::InputTokens | Self::OutputTokens => 1,
            // Nanoseconds.
            Self::InferenceSeconds => 1_000_000_000,
            // A thousandth of a device for a second.
            Self::GpuHours | Self::CpuHours => 1000 * 3600,
            // A MiB for a second.
            Self::MemoryGibHours => 1024 * 3600,
            Self::StorageGibMonths => 1024 * month.length_in_seconds(),
        }
    }
}

/// In lower case. Empty for none.
pub type GpuType = ArrayString<32>;

/// A meter, and for GPUs their type. It is written `tokens`, `gpu_hours:h100` or `cpu_hours/preemptible`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, DeriveValueType)]
#[serde(try_from = "String", into = "String")]
#[sea_orm(value_type = "String")]
pub struct Product {
    pub meter: Meter,
    pub gpu_type: GpuType,
    pub is_preemptible: bool,
}

const PREEMPTIBLE: &str = "/preemptible";

anser_base::usable_as_key!(Product);

impl Product {
    pub const REQUESTS: Self = Self { meter: Meter::Requests, gpu_type: GpuType::new_const(), is_preemptible: false };

    pub fn new(meter: Meter, gpu_type: Option<&str>) -> Result<Self> {
        let Some(gpu_type) = gpu_type else { return Ok(meter.into()) };
        if meter != Meter::GpuHours {
            return Err(Code::InvalidRequest.because(format!("the meter {meter} has no GPU type")));
        }
        let too_long = |_| Code::InvalidRequest.because("a GPU's type has at most 32 characters");
        let name: Name = gpu_type.to_ascii_lowercase().parse()?;
        Ok(Self { gpu_type: GpuType::from(name.as_str()).map_err(too_long)?, ..meter.into() })
    }

    pub fn gpu_type(&self) -> Option<&str> {
        Some(self.gpu_type.as_str()).filter(|name| !name.is_empty())
    }
}

impl From<Meter> for Product {
    fn from(meter: Meter) -> Self {
        Self { meter, ..Self::REQUESTS }
    }
}

impl FromStr for Product {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, is_preemptible) = text.strip_suffix(PREEMPTIBLE).map_or((text, false), |text| (text, true));
        let (meter, gpu_type) = text.split_once(':').map_or((text, None), |(meter, kind)| (meter, Some(kind)));
        Ok(Self { is_preemptible, ..Self::new(Meter::named(meter)?, gpu_type)? })
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.meter.fmt(f)?;
        self.gpu_type().map_or(Ok(()), |kind| write!(f, ":{kind}"))?;
        f.write_str(if self.is_preemptible { PREEMPTIBLE } else { "" })
    }
}

impl TryFrom<String> for Product {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Product> for String {
    fn from(product: Product) -> Self {
        product.to_string()
    }
}

/// A number of a meter's units, with the precision of money.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Quantity(Money);

impl Quantity {
    pub fn from_steps(steps: u64, steps_per_unit: u64) -> Self {
        Self(Money::whole(1).share(steps, steps_per_unit))
    }

    /// `None` if it is negative, or too much to count.
    pub fn to_steps(self, steps_per_unit: u64) -> Option<u64> {
        let steps = self.0.times(steps_per_unit).trillionths() / Money::whole(1).trillionths();
        i64::try_from(steps).ok().filter(|_| self.0 >= Money::ZERO).map(i64::cast_unsigned)
    }
}

impl std::ops::AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl std::ops::Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.with_decimals(0))
    }
}
