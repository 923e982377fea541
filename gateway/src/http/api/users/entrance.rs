//! The calls that need no credential.

use actix_web::{
    HttpRequest, HttpResponse, HttpResponseBuilder, get,
    http::header::LOCATION,
    post,
    web::{Data, Query},
};
use anser_base::{Code, Error};
use anser_client::types::{
    Credentials, ForgottenPassword, Link, LinkToken, OpenedInvitation, PasswordReset, ServerInfo, SignUp, SingleSignOn,
    User,
};
use anser_tenants::users::{Entry, NewUser};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_actix_web::service_config::ServiceConfig;

use crate::{
    accounts::JOURNEY_LIFE,
    http::{
        api::{Reply, ok},
        auth::Stranger,
        body::Json,
        browser::{self, JOURNEY, SIGN_IN},
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_server_info).service(sign_up).service(sign_in).service(sign_in_by_link).service(open_invitation);
    config.service(forget_password).service(reset_password);
    config.service(begin_single_sign_on).service(finish_single_sign_on);
}

fn with_cookie(app: &App, mut response: HttpResponseBuilder, entry: &Entry) -> HttpResponseBuilder {
    response.append_header(SIGN_IN.set(app, entry.secret.expose(), app.accounts.rules.sign_in_life));
    response
}

fn entered(app: &App, entry: Entry) -> Reply {
    Ok(with_cookie(app, HttpResponse::Created(), &entry).json(render::user(entry.user)))
}

/// How one gets into this server, and pays it.
#[utoipa::path(tag = "server", security(()), responses((status = 200, body = ServerInfo)))]
#[get("/server")]
async fn get_server_info(app: Data<App>) -> Reply {
    let sign_up_fee = match app.accounts.open_plan() {
        Some(plan) => Some(app.billing.fee_for_strangers(plan).await?.to_string()),
        None => None,
    };
    ok(ServerInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        url: app.public_url.clone(),
        currency: app.billing.currency().code().into(),
        sign_up: render::sign_up_policy(app.accounts.rules.sign_up),
        sign_up_fee,
        single_sign_on: app.accounts.provider_name().map(Into::into),
        sends_mail: app.accounts.sends_mail(),
        takes_cards: app.billing.takes_cards(),
        bills_code_by_time: app.serving.bills_code_by_time(),
    })
}

/// Make an account, and get its cookie.
#[utoipa::path(tag = "users", security(()), request_body = SignUp, responses((status = 201, body = User)))]
#[post("/auth/sign-up")]
async fn sign_up(from: Stranger, app: Data<App>, body: Json<SignUp>) -> Reply {
    let SignUp { email, password, name, invitation } = body.0;
    let new = NewUser { email: email.parse()?, password, name: name.unwrap_or_default(), invitation };
    entered(&app, app.tenants.sign_up(app.accounts.rules, new, &from.0).await?)
}

/// Exchange a password for a cookie.
#[utoipa::path(tag = "users", security(()), request_body = Credentials, responses((status = 201, body = User)))]
#[post("/auth/sign-in")]
async fn sign_in(from: Stranger, app: Data<App>, body: Json<Credentials>) -> Reply {
    let Credentials { email, password } = body.0;
    entered(&app, app.tenants.sign_in(app.accounts.rules, &email.parse()?, &password, &from.0).await?)
}

/// Exchange the link that `anser demo` prints for a cookie.
#[utoipa::path(tag = "users", security(()), request_body = LinkToken, responses((status = 201, body = User)))]
#[post("/auth/link")]
async fn sign_in_by_link(from: Stranger, app: Data<App>, body: Json<LinkToken>) -> Reply {
    entered(&app, app.tenants.sign_in_by_link(app.accounts.rules, &body.0.token, &from.0).await?)
}

/// See what an invitation is to, without accepting it.
#[utoipa::path(tag = "users", security(()), request_body = LinkToken, responses((status = 200, body = OpenedInvitation)))]
#[post("/auth/invitation")]
async fn open_invitation(_: Stranger, app: Data<App>, body: Json<LinkToken>) -> Reply {
    let (invitation, has_account) = app.tenants.open_invitation(&body.0.token).await?;
    ok(OpenedInvitation { invitation: render::invitation(invitation), has_account })
}

/// Have a link for a new password mailed, if the address has an account.
#[utoipa::path(tag = "users", security(()), request_body = ForgottenPassword, responses((status = 202)))]
#[post("/auth/forgot-password")]
async fn forget_password(_: Stranger, app: Data<App>, body: Json<ForgottenPassword>) -> Reply {
    app.into_inner().mail_password_reset(body.0.email.parse()?)?;
    Ok(HttpResponse::Accepted().finish())
}

/// Choose a new password, end every sign-in, and get a new cookie.
#[utoipa::path(tag = "users", security(()), request_body = PasswordReset, responses((status = 201, body = User)))]
#[post("/auth/reset-password")]
async fn reset_password(from: Stranger, app: Data<App>, body: Json<PasswordReset>) -> Reply {
    let PasswordReset { token, password } = body.0;
    entered(&app, app.tenants.reset_password(app.accounts.rules, &token, &password, &from.0).await?)
}

/// Get the address at which this browser signs in with the provider.
#[utoipa::path(tag = "users", security(()), request_body = SingleSignOn, responses((status = 201, body = Link)))]
#[post("/auth/sso")]
async fn begin_single_sign_on(_: Stranger, app: Data<App>, body: Json<SingleSignOn>) -> Reply {
    if let Some(token) = &body.0.invitation {
        app.tenants.open_invitation(token).await?;
    }
    let (url, journey, expires_at) = app.accounts.begin_single_sign_on(body.0.invitation).await?;
    Ok(HttpResponse::Created().append_header(JOURNEY.set(&app, &journey, JOURNEY_LIFE)).json(Link { url, expires_at }))
}

/// A provider adds parameters of its own.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Callback {
    code: Option<String>,
    state: Option<String>,
}

/// Where the provider sends a browser back to.
#[utoipa::path(tag = "users", security(()), params(Callback), responses((status = 303, description = "To the portal")))]
#[get("/auth/sso/callback")]
async fn finish_single_sign_on(app: Data<App>, request: HttpRequest, query: Query<Callback>) -> HttpResponse {
    let finish = async {
        let from = browser::visitor(&app, &request);
        app.tenants.admit_stranger(&from)?;
        let (Callback { code: Some(code), state: Some(state) }, Some(journey)) =
            (query.0, JOURNEY.values(&app, &request).next())
        else {
            return Err(Code::InvalidRequest.because("the provider refused, or this browser did not begin it"));
        };
        app.finish_single_sign_on(journey, &state, code, &from).await
    };
    let (mut response, page) = match finish.await {
        Ok(entry) => {
            let page = if entry.is_taken_over { "/account?taken-over" } else { "/" };
            (with_cookie(&app, HttpResponse::SeeOther(), &entry), page.into())
        }
        Err(error) => (HttpResponse::SeeOther(), format!("/sign-in?sso={}", cause(&error))),
    };
    response.append_header(JOURNEY.clear(&app)).insert_header((LOCATION, page)).finish()
}

/// A word and not the message, or a link could make the portal say anything.
fn cause(error: &Error) -> &'static str {
    tracing::info!("a single sign-on was refused: {error}");
    match error.code {
        _ if error.field.as_deref() == Some("invitation") => "invitation",
        Code::Unauthenticated => "unverified_email",
        Code::Forbidden => "no_account",
        _ => "failed",
    }
}
