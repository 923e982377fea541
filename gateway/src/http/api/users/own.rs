//! A signed-in user's own account.

use actix_web::{
    HttpRequest, HttpResponse, delete, get, patch, post, put,
    web::{Data, Path, Query},
};
use anser_base::{Code, Error, Name};
use anser_client::types::{
    LinkToken, List, OwnTenant, PageQuery, PasswordChange, SignIn, SignInApproval, User, UserUpdate,
};
use anser_tenants::users::Visitor;
use hex::FromHex;
use utoipa_actix_web::service_config::ServiceConfig;

use super::id_of;
use crate::{
    http::{
        api::{Reply, created, deleted, list, ok, page},
        auth::AsUser,
        body::Json,
        browser::{self, SIGN_IN},
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_user).service(update_user).service(change_password);
    config.service(list_sign_ins).service(approve_sign_in).service(revoke_sign_in);
    config.service(create_own_tenant).service(leave_tenant).service(accept_invitation);
}

/// Show the user, and its tenants.
#[utoipa::path(tag = "users", security(("user" = [])), responses((status = 200, body = User)))]
#[get("/user")]
async fn get_user(by: AsUser, app: Data<App>) -> Reply {
    ok(render::user(app.tenants.user(&by.0).await?))
}

/// Change the user's name.
#[utoipa::path(tag = "users", security(("user" = [])), request_body = UserUpdate, responses((status = 200, body = User)))]
#[patch("/user")]
async fn update_user(by: AsUser, app: Data<App>, body: Json<UserUpdate>) -> Reply {
    ok(render::user(match body.0.name {
        Some(name) => app.tenants.rename_user(&by.0, &name).await?,
        None => app.tenants.user(&by.0).await?,
    }))
}

/// Change the password, and end the other sign-ins.
#[utoipa::path(tag = "users", security(("user" = [])), request_body = PasswordChange, responses((status = 204)))]
#[put("/user/password")]
async fn change_password(by: AsUser, app: Data<App>, request: HttpRequest, body: Json<PasswordChange>) -> Reply {
    let (PasswordChange { current_password, password }, from) = (body.0, browser::visitor(&app, &request));
    app.tenants.admit_stranger(&from)?;
    app.tenants.change_password(&by.0, &current_password, &password, &from).await?;
    deleted()
}

/// List where the user is signed in, newest first.
#[utoipa::path(tag = "users", security(("user" = [])), params(PageQuery), responses((status = 200, body = List<SignIn>)))]
#[get("/user/sign-ins")]
async fn list_sign_ins(by: AsUser, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_sign_ins(&by.0, &page(query.0)).await?, |it| render::sign_in(it, &by.0))
}

/// From a browser, let `anser login` in as this user.
#[utoipa::path(tag = "users", security(("user" = [])), request_body = SignInApproval, responses((status = 201, body = SignIn)))]
#[post("/user/sign-ins")]
async fn approve_sign_in(by: AsUser, app: Data<App>, request: HttpRequest, body: Json<SignInApproval>) -> Reply {
    let SignInApproval { sha256, device } = body.0;
    let invalid =
        |_| Code::InvalidRequest.because("sha256 is 64 hexadecimal digits; was the link cut short?").at("sha256");
    let (hash, from) =
        (FromHex::from_hex(sha256).map_err(invalid)?, Visitor { device, ..browser::visitor(&app, &request) });
    created(render::sign_in(app.tenants.approve_sign_in(&by.0, hash, &from).await?, &by.0))
}

/// End a sign-in, and the tokens made from it. The id `current` signs out.
#[utoipa::path(tag = "users", security(("user" = [])), responses((status = 204)))]
#[delete("/user/sign-ins/{id}")]
async fn revoke_sign_in(by: AsUser, app: Data<App>, id: Path<String>) -> Reply {
    let id = if *id == "current" { by.0.id() } else { id_of("sign-in", &id)? };
    app.tenants.revoke_sign_in(&by.0, id).await?;
    if id == by.0.id() { Ok(HttpResponse::NoContent().append_header(SIGN_IN.clear(&app)).finish()) } else { deleted() }
}

/// Under open sign-up, create a prepaid tenant and own it.
#[utoipa::path(tag = "users", security(("user" = [])), request_body = OwnTenant, responses((status = 201, body = User)))]
#[post("/user/tenants")]
async fn create_own_tenant(by: AsUser, app: Data<App>, body: Json<OwnTenant>) -> Reply {
    let name: Name = body.0.name.parse().map_err(|error: Error| error.at("name"))?;
    app.create_own_tenant(&by.0, name).await?;
    created(render::user(app.tenants.user(&by.0).await?))
}

/// Leave a tenant.
#[utoipa::path(tag = "users", security(("user" = [])), responses((status = 204)))]
#[delete("/user/tenants/{name}")]
async fn leave_tenant(by: AsUser, app: Data<App>, name: Path<String>) -> Reply {
    app.tenants.leave_tenant(&by.0, &name.parse()?).await?;
    deleted()
}

/// Accept an invitation to the user's address.
#[utoipa::path(tag = "users", security(("user" = [])), request_body = LinkToken, responses((status = 200, body = User)))]
#[post("/user/invitations")]
async fn accept_invitation(by: AsUser, app: Data<App>, body: Json<LinkToken>) -> Reply {
    ok(render::user(app.tenants.accept_invitation(&by.0, &body.0.token).await?))
}
