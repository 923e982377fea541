//! Every user and invitation, and who else is an operator.

use actix_web::{
    delete, get, post,
    web::{Data, Path, Query},
};
use anser_client::types::{
    CreatedInvitation, Invitation, Link, List, Member, NewInvitation, NewOperator, PageQuery, User,
};
use anser_tenants::users::Offer;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{id_of, send_invitation};
use crate::{
    http::{
        api::{Reply, access::parse_role, created, deleted, list, page},
        auth::AsOperator,
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_users).service(delete_user).service(issue_password_reset).service(dismiss_operator);
    config.service(list_all_invitations).service(invite_operator).service(revoke_any_invitation);
    config.service(list_tenant_members).service(invite_tenant_member);
}

/// List the users.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<User>)))]
#[get("/operator/users")]
async fn list_users(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_users(&by, &page(query.0)).await?, render::user)
}

/// Delete a user. Its tenants stay, with their keys.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/users/{email}")]
async fn delete_user(by: AsOperator, app: Data<App>, email: Path<String>) -> Reply {
    app.tenants.delete_user(&by, &email.parse()?).await?;
    deleted()
}

/// Make a link with which a user chooses a new password.
#[utoipa::path(responses((status = 201, body = Link)))]
#[post("/operator/users/{email}/password-reset")]
async fn issue_password_reset(by: AsOperator, app: Data<App>, email: Path<String>) -> Reply {
    let reset = app.tenants.issue_password_reset(&by, &email.parse()?).await?;
    created(Link { url: app.link("reset-password", &reset.token), expires_at: reset.expires_at })
}

/// Make an operator an ordinary user.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/users/{email}/operator")]
async fn dismiss_operator(by: AsOperator, app: Data<App>, email: Path<String>) -> Reply {
    app.tenants.dismiss_operator(&by, &email.parse()?).await?;
    deleted()
}

/// List every invitation that is open, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Invitation>)))]
#[get("/operator/invitations")]
async fn list_all_invitations(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_all_invitations(&by, &page(query.0)).await?, render::invitation)
}

/// Invite someone to be an operator.
#[utoipa::path(request_body = NewOperator, responses((status = 201, body = CreatedInvitation)))]
#[post("/operator/invitations")]
async fn invite_operator(by: AsOperator, app: Data<App>, body: Json<NewOperator>) -> Reply {
    send_invitation(&app, app.tenants.invite_as_operator(&by, body.0.email.parse()?, Offer::Operator).await?).await
}

/// Withdraw any invitation.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/invitations/{id}")]
async fn revoke_any_invitation(by: AsOperator, app: Data<App>, id: Path<String>) -> Reply {
    app.tenants.revoke_any_invitation(&by, id_of("invitation", &id)?).await?;
    deleted()
}

/// List a tenant's users.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Member>)))]
#[get("/operator/tenants/{name}/members")]
async fn list_tenant_members(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    let tenant = app.tenants.tenant(&by, &name.parse()?).await?.id;
    list(app.tenants.list_members(tenant, &page(query.0)).await?, render::member)
}

/// Invite someone to a tenant, such as its first owner.
#[utoipa::path(request_body = NewInvitation, responses((status = 201, body = CreatedInvitation)))]
#[post("/operator/tenants/{name}/invitations")]
async fn invite_tenant_member(by: AsOperator, app: Data<App>, name: Path<String>, body: Json<NewInvitation>) -> Reply {
    let NewInvitation { email, role } = body.0;
    let offer = Offer::Member { tenant: name.parse()?, role: parse_role(role) };
    send_invitation(&app, app.tenants.invite_as_operator(&by, email.parse()?, offer).await?).await
}
