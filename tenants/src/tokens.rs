//! Short-lived JWTs, for places where a lasting key should not go.

use std::time::Duration;

use anser_base::{Code, Error, KeyId, Keyring, Result, SignInId, Time};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::{Member, Scope, SignedIn, Tenants, access::Grant};

const DEFAULT_LIFETIME: Duration = Duration::from_mins(15);
pub(crate) const MAX_LIFETIME: Duration = Duration::from_hours(1);
const AUDIENCE: &str = "anser-api";
const PURPOSE: &str = "token signing";

pub struct Token {
    pub jwt: String,
    pub expires_at: Time,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Claims {
    pub sub: KeyId,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sid: Option<SignInId>,
    aud: String,
    iat: i64,
    pub exp: i64,
    pub scopes: Grant,
}

pub(crate) struct Signer {
    encoding: EncodingKey,
    /// Newest first, each with the microsecond at which it retires.
    decoding: Vec<(DecodingKey, i64)>,
    validation: Validation,
}

impl Signer {
    pub fn new(keyring: &Keyring) -> Result<Self> {
        let generations = keyring.generations();
        let decoding = generations.iter().map(|it| {
            let key = DecodingKey::from_secret(&it.derive(PURPOSE)).map_err(Error::internal)?;
            Ok((key, it.retires_at.map_or(i64::MAX, |time| time.timestamp_micros())))
        });
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_audience(&[AUDIENCE]);
        // The caller checks expiry, against our clock and with no leeway.
        validation.validate_exp = false;
        Ok(Self {
            encoding: EncodingKey::from_secret(&generations[0].derive(PURPOSE)).map_err(Error::internal)?,
            decoding: decoding.collect::<Result<_>>()?,
            validation,
        })
    }

    pub fn verify(&self, jwt: &str, now_micros: i64) -> Option<Claims> {
        let mut keys = self.decoding.iter().take_while(|&&(_, retires_at)| now_micros < retires_at);
        keys.find_map(|(key, _)| jsonwebtoken::decode(jwt, key, &self.validation).ok()).map(|token| token.claims)
    }
}

impl Tenants {
    /// Issues a token with the member's own scopes, or fewer.
    pub fn issue_token(
        &self,
        member: &Member,
        lifetime: Option<Duration>,
        scopes: Option<Vec<Scope>>,
    ) -> Result<Token> {
        let lifetime = lifetime.unwrap_or(DEFAULT_LIFETIME);
        if !(Duration::from_secs(1)..=MAX_LIFETIME).contains(&lifetime) {
            return Err(Code::InvalidRequest.because(format!("a token lives 1 to {} seconds", MAX_LIFETIME.as_secs())));
        }
        let scopes = scopes.map_or_else(|| Ok(member.grant().clone()), Grant::from_scopes)?;
        self.check_standing(member)?;
        member.may_delegate(&scopes)?;

        let now = self.clock.now();
        let key_expiry = member.key.expires_at_micros.map_or(i64::MAX, |micros| micros / 1_000_000);
        let exp = (now + lifetime).timestamp().min(key_expiry);
        let sid = member.user.as_ref().map(SignedIn::id);
        let claims = Claims { sub: member.key(), sid, aud: AUDIENCE.into(), iat: now.timestamp(), exp, scopes };
        let jwt =
            jsonwebtoken::encode(&Header::default(), &claims, &self.signer.read().encoding).map_err(Error::internal)?;
        Ok(Token { jwt, expires_at: Time::from_timestamp(exp, 0).unwrap_or(now) })
    }
}
