use std::{borrow::Borrow, fmt, str::FromStr};

use sea_orm::DeriveValueType;
use serde::{Deserialize, Serialize};

use crate::{Code, Error};

/// What users call a resource. It is safe in a URL, and never used as a path.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, DeriveValueType)]
#[serde(try_from = "String")]
#[sea_orm(value_type = "String")]
pub struct Name(String);

crate::usable_as_key!(Name);

impl Name {
    pub const MAX_LENGTH: usize = 128;

    /// For names written in the source.
    pub fn fixed(name: &'static str) -> Self {
        name.parse().expect("a fixed name is valid")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if name.len() <= Self::MAX_LENGTH && name.starts_with(char::is_alphanumeric) && name.chars().all(allowed) {
            return Ok(Self(name));
        }
        Err(Code::InvalidRequest.because(format!(
            "'{name:.140}' is not a valid name: use 1 to {} letters, digits, '_', '-' and '.', \
             starting with a letter or digit",
            Self::MAX_LENGTH
        )))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        name.to_owned().try_into()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_names_are_valid() {
        for name in ["a", "7", "ResNet-50_v1.5", &"a".repeat(128)] {
            assert_eq!(name.parse::<Name>().unwrap().as_str(), name);
        }
        for name in ["", "..", "-a", "a/b", "a b", "é", "a\0", &"a".repeat(129)] {
            assert!(name.parse::<Name>().is_err(), "{name:?}");
        }
    }
}
