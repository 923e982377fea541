use std::{fmt, str::FromStr};

use anser_base::{Code, Error};
use email_address::{EmailAddress, Options};
use sea_orm::DeriveValueType;

const MAX_BYTES: usize = 254;

/// What names a user. It is kept in lower case, and is ASCII so that none can look like another.
#[derive(Debug, Clone, PartialEq, Eq, Hash, DeriveValueType)]
#[sea_orm(value_type = "String")]
pub struct Email(String);

impl Email {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Email {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (text, bare) = (text.trim(), Options::default().without_display_text().without_domain_literal());
        let is_plain = text.len() <= MAX_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
        if is_plain && EmailAddress::parse_with_options(text, bare).is_ok() {
            return Ok(Self(text.to_ascii_lowercase()));
        }
        Err(Code::InvalidRequest.because(format!("'{text:.140}' is not an email address")).at("email"))
    }
}

impl fmt::Display for Email {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_bare_and_in_lower_case() {
        assert_eq!(" Owner+ml@Example.COM\n".parse::<Email>().unwrap().as_str(), "owner+ml@example.com");
        let long = format!("a@{}com", "example.".repeat(40));
        for text in ["", "owner", "a@", "A <a@example.com>", "a@b\r\nBcc: c@d", "\"a\"@b.c", "о@example.com", &long] {
            assert!(text.parse::<Email>().is_err(), "{text:?}");
        }
    }
}
