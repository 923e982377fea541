//! Members, invitations, sign-ins, and for the operator every user.

use anser_client::{
    Client,
    types::{CreatedInvitation, Identity, MemberUpdate, NewInvitation, NewOperator, Role},
};
use anyhow::Result;
use clap::Subcommand;

use super::output::{self, Output};

#[derive(Subcommand)]
pub enum MemberCommand {
    /// List the tenant's users
    List,
    /// Invite someone, and print the link
    Invite {
        email: String,
        /// owner, developer, viewer or billing
        #[arg(long, default_value = "developer", value_parser = super::word::<Role>)]
        role: Role,
    },
    /// Change a user's role
    Update {
        email: String,
        /// owner, developer, viewer or billing
        #[arg(long, value_parser = super::word::<Role>)]
        role: Role,
    },
    /// Remove a user. The keys that it has made stay
    Remove { email: String },
}

#[derive(Subcommand)]
pub enum Revocable {
    /// List them
    List,
    /// End one
    Revoke { id: String },
}

#[derive(Subcommand)]
pub enum UserCommand {
    /// List the users
    List,
    /// Invite someone to a tenant or to be an operator, and print the link
    Invite {
        email: String,
        #[arg(long, value_name = "NAME", required_unless_present = "operator")]
        tenant: Option<String>,
        /// owner, developer, viewer or billing
        #[arg(long, default_value = "owner", value_parser = super::word::<Role>)]
        role: Role,
        /// Invite an operator
        #[arg(long, conflicts_with_all = ["tenant", "role"])]
        operator: bool,
    },
    /// Print a link with which a user chooses a new password
    ResetPassword { email: String },
    /// Make an operator an ordinary user
    Dismiss { email: String },
    /// Delete a user. Its tenants stay, with their keys
    Delete { email: String },
}

impl MemberCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(client.members().await?, ["EMAIL", "NAME", "ROLE", "JOINED"], |it| {
                [it.email.clone(), it.name.clone(), output::word(it.role), output::time(&it.joined_at)]
            }),
            Self::Invite { email, role } => {
                show_invitation(&client.invite_member(&NewInvitation { email, role }).await?, out)
            }
            Self::Update { email, role } => out
                .show(&client.update_member(&email, &MemberUpdate { role }).await?, |it| {
                    format!("{} has the role {}.", it.email, output::word(it.role))
                }),
            Self::Remove { email } => {
                client.remove_member(&email).await?;
                out.done(format!("Removed {email}."))
            }
        }
    }
}

impl UserCommand {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(client.users().await?, ["EMAIL", "NAME", "OPERATOR", "TENANTS"], |it| {
                let tenants: Vec<_> =
                    it.tenants.iter().map(|it| format!("{} ({})", it.name, output::word(it.role))).collect();
                [it.email.clone(), it.name.clone(), if it.operator { "yes" } else { "" }.into(), tenants.join(", ")]
            }),
            Self::Invite { email, tenant: Some(tenant), role, .. } => {
                show_invitation(&client.invite_tenant_member(&tenant, &NewInvitation { email, role }).await?, out)
            }
            Self::Invite { email, .. } => show_invitation(&client.invite_operator(&NewOperator { email }).await?, out),
            Self::ResetPassword { email } => {
                out.show(&client.issue_password_reset(&email).await?, |link| link.url.clone())
            }
            Self::Dismiss { email } => {
                client.dismiss_operator(&email).await?;
                out.done(format!("{email} is no longer an operator."))
            }
            Self::Delete { email } => {
                client.delete_user(&email).await?;
                out.done(format!("Deleted {email}."))
            }
        }
    }
}

/// The operator sees every tenant's.
pub async fn invitations(command: Revocable, client: &Client, out: Output) -> Result<()> {
    let is_operator = matches!(client.whoami().await?, Identity::Operator);
    if let Revocable::Revoke { id } = command {
        if is_operator { client.revoke_any_invitation(&id).await } else { client.revoke_invitation(&id).await }?;
        return out.done("Withdrew the invitation.".into());
    }
    let open = if is_operator { client.all_invitations().await } else { client.invitations().await }?;
    out.list(open, ["ID", "EMAIL", "TENANT", "ROLE", "EXPIRES"], |it| {
        let role = it.role.map_or_else(|| "operator".into(), output::word);
        [it.id.clone(), it.email.clone(), it.tenant.clone().unwrap_or_default(), role, output::time(&it.expires_at)]
    })
}

pub async fn sign_ins(command: Revocable, client: &Client, out: Output) -> Result<()> {
    if let Revocable::Revoke { id } = command {
        client.revoke_sign_in(&id).await?;
        return out.done("Ended the sign-in.".into());
    }
    out.list(client.sign_ins().await?, ["ID", "KIND", "ADDRESS", "SINCE", "DEVICE"], |it| {
        let kind = if it.current { "this one".into() } else { output::word(it.kind) };
        [it.id.clone(), kind, it.address.clone(), output::time(&it.created_at), it.device.clone()]
    })
}

/// Only the link goes to standard output, so that a script can take it.
fn show_invitation(created: &CreatedInvitation, out: Output) -> Result<()> {
    out.show(created, |CreatedInvitation { invitation, url, mailed }| {
        let fate = if *mailed { "This link has been mailed to" } else { "No mail was sent, so give this link to" };
        eprintln!("{fate} {}. It works once, within a week.", output::printable(&invitation.email));
        url.clone()
    })
}
