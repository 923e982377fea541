//! A tenant's users, and those whom it has invited.

use actix_web::{
    delete, get, patch, post,
    web::{Data, Path, Query},
};
use anser_client::types::{CreatedInvitation, Invitation, List, Member, MemberUpdate, NewInvitation, PageQuery};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{id_of, send_invitation};
use crate::{
    http::{
        api::{Reply, access::parse_role, deleted, list, ok, page},
        auth::{Can, ManageMembers},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_members).service(update_member).service(remove_member);
    config.service(list_invitations).service(invite_member).service(revoke_invitation);
}

/// List the tenant's users.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), params(PageQuery), responses((status = 200, body = List<Member>)))]
#[get("/members")]
async fn list_members(by: Can<ManageMembers>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_members(by.tenant(), &page(query.0)).await?, render::member)
}

/// Change a user's role.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), request_body = MemberUpdate, responses((status = 200, body = Member)))]
#[patch("/members/{email}")]
async fn update_member(by: Can<ManageMembers>, app: Data<App>, email: Path<String>, body: Json<MemberUpdate>) -> Reply {
    ok(render::member(app.tenants.set_role(&by, &email.parse()?, parse_role(body.0.role)).await?))
}

/// Remove a user from the tenant. The keys that it has made stay.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), responses((status = 204)))]
#[delete("/members/{email}")]
async fn remove_member(by: Can<ManageMembers>, app: Data<App>, email: Path<String>) -> Reply {
    app.tenants.remove_member(&by, &email.parse()?).await?;
    deleted()
}

/// List the invitations that are open, newest first.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), params(PageQuery), responses((status = 200, body = List<Invitation>)))]
#[get("/invitations")]
async fn list_invitations(by: Can<ManageMembers>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_invitations(by.tenant(), &page(query.0)).await?, render::invitation)
}

/// Invite someone, to a role that can do no more than the caller.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), request_body = NewInvitation, responses((status = 201, body = CreatedInvitation)))]
#[post("/invitations")]
async fn invite_member(by: Can<ManageMembers>, app: Data<App>, body: Json<NewInvitation>) -> Reply {
    let NewInvitation { email, role } = body.0;
    send_invitation(&app, app.tenants.invite(&by, app.accounts.rules, email.parse()?, parse_role(role)).await?).await
}

/// Withdraw an invitation.
#[utoipa::path(tag = "members", security(("tenant" = ["members"])), responses((status = 204)))]
#[delete("/invitations/{id}")]
async fn revoke_invitation(by: Can<ManageMembers>, app: Data<App>, id: Path<String>) -> Reply {
    app.tenants.revoke_invitation(&by, id_of("invitation", &id)?).await?;
    deleted()
}
