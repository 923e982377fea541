//! Single sign-on: OpenID Connect's authorization code flow, with PKCE.

use std::{error::Error as StdError, time::Duration};

use anser_base::{Code, Error, Result};
use anser_tenants::users::Vouched;
use openidconnect::{
    AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest,
    HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
    core::{CoreAuthenticationFlow, CoreClient, CoreProviderMetadata, CoreUserInfoClaims},
};
use serde::{Deserialize, Serialize};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 1 << 20;

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub struct Settings {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: Option<String>,
    /// Where the provider sends people back to.
    pub callback: String,
    /// Takes an address as verified where the provider does not say.
    pub trusts_email: bool,
}

pub struct Provider {
    issuer: IssuerUrl,
    callback: RedirectUrl,
    settings: Settings,
    http: reqwest::Client,
}

/// What the browser keeps while it is at the provider, and nobody else may read.
#[derive(Serialize, Deserialize)]
pub struct Journey {
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Transport(#[from] reqwest::Error),
    #[error("its reply is over {MAX_REPLY_BYTES} bytes")]
    TooLarge,
}

impl Provider {
    pub fn new(settings: Settings) -> Result<Self> {
        let address =
            |error| Code::InvalidRequest.because(format!("an address for single sign-on is not valid: {error}"));
        let http = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            issuer: IssuerUrl::new(settings.issuer.clone()).map_err(address)?,
            callback: RedirectUrl::new(settings.callback.clone()).map_err(address)?,
            http: http.build().map_err(failed)?,
            settings,
        })
    }

    /// Returns where to send the browser.
    pub async fn begin(&self) -> Result<(String, Journey)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .discover()
            .await?
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(["email", "profile"].map(|scope| Scope::new(scope.into())))
            .set_pkce_challenge(challenge)
            .url();
        Ok((url.into(), Journey { state, nonce, verifier }))
    }

    pub async fn finish(&self, journey: Journey, state: &str, code: String) -> Result<Vouched> {
        if journey.state.secret() != state {
            return Err(Code::InvalidRequest.because("this browser did not begin this sign-in"));
        }
        let (client, http) = (self.discover().await?, |request| self.call(request));
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(failed)?;
        let tokens = exchange.set_pkce_verifier(journey.verifier).request_async(&http).await.map_err(failed)?;
        let token = tokens.id_token().ok_or_else(|| Error::unavailable("single sign-on", "there was no ID token"))?;
        let claims = token.claims(&client.id_token_verifier(), &journey.nonce).map_err(failed)?;

        // A provider may keep the address out of the token, and give it only when asked.
        let asked: CoreUserInfoClaims;
        let (email, is_verified, name) = match claims.email() {
            Some(email) => (Some(email), claims.email_verified(), claims.name()),
            None => {
                let request = client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()));
                asked = request.map_err(failed)?.request_async(&http).await.map_err(failed)?;
                (asked.email(), asked.email_verified(), asked.name())
            }
        };
        Ok(Vouched {
            subject: format!("{} {}", self.issuer.as_str(), claims.subject().as_str()),
            email: email.filter(|_| is_verified.unwrap_or(self.settings.trusts_email)).and_then(|it| it.parse().ok()),
            name: name.and_then(|name| name.get(None)).map(|name| name.to_string()).unwrap_or_default(),
        })
    }

    /// Asked afresh each time, so that the provider may be down at the start, and change its keys.
    async fn discover(&self) -> Result<Client> {
        let http = |request| self.call(request);
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &http).await.map_err(failed)?;
        let Settings { client_id, client_secret, .. } = &self.settings;
        let (id, secret) = (ClientId::new(client_id.clone()), client_secret.clone().map(ClientSecret::new));
        Ok(CoreClient::from_provider_metadata(metadata, id, secret).set_redirect_uri(self.callback.clone()))
    }

    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, Fault> {
        let (mut reply, mut response) = (self.http.execute(request.try_into()?).await?, HttpResponse::default());
        (*response.status_mut(), *response.headers_mut()) = (reply.status(), reply.headers().clone());
        while let Some(chunk) = reply.chunk().await? {
            if response.body().len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Fault::TooLarge);
            }
            response.body_mut().extend_from_slice(&chunk);
        }
        Ok(response)
    }
}

fn failed(error: impl StdError) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn StdError), |&error| error.source());
    Error::unavailable("single sign-on", causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
