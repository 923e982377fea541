use anser_base::Sha256;

pub(crate) const API_PREFIX: &str = "ansr_";
pub(crate) const OPERATOR_PREFIX: &str = "ansr_op_";
pub const SIGN_IN_PREFIX: &str = "ansr_user_";
pub(crate) const INVITATION_PREFIX: &str = "invite_";
pub(crate) const RESET_PREFIX: &str = "reset_";
pub(crate) const ENTRY_PREFIX: &str = "enter_";

pub(crate) type Hash = [u8; 32];

/// A key in the clear. It is shown once and never stored, and `Debug` hides it.
pub struct Secret(String);

impl Secret {
    pub fn generate(prefix: &str) -> Self {
        Self(format!("{prefix}{}", hex::encode(anser_base::secret::random::<20>())))
    }

    /// Enough of the key for its owner to recognise it in a list.
    pub(crate) fn hint(&self) -> String {
        self.0[..self.0.len() - 34].to_owned()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}…", self.hint())
    }
}

/// A key is 160 random bits, so unlike a password it gains nothing from a slow hash.
pub(crate) fn hash(key: &str) -> Hash {
    Sha256::of(&[key.as_bytes()])
}
