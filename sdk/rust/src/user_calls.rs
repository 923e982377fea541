//! Users, members and invitations. Signing in is for browsers, and is left out.

use reqwest::Method;

use crate::{
    Client,
    transport::{Result, parse},
    types::*,
};

/// For a user who has signed in.
impl Client {
    pub async fn user(&self) -> Result<User> {
        self.get(&["user"]).await
    }

    pub async fn sign_ins(&self) -> Result<Vec<SignIn>> {
        self.all(&["user", "sign-ins"]).await
    }

    /// The id `current` signs out.
    pub async fn revoke_sign_in(&self, id: &str) -> Result<()> {
        self.delete(&["user", "sign-ins", id]).await
    }
}

/// For a tenant.
impl Client {
    pub async fn members(&self) -> Result<Vec<Member>> {
        self.all(&["members"]).await
    }

    pub async fn update_member(&self, email: &str, update: &MemberUpdate) -> Result<Member> {
        self.write(Method::PATCH, &["members", email], update).await
    }

    pub async fn remove_member(&self, email: &str) -> Result<()> {
        self.delete(&["members", email]).await
    }

    pub async fn invitations(&self) -> Result<Vec<Invitation>> {
        self.all(&["invitations"]).await
    }

    pub async fn invite_member(&self, invitation: &NewInvitation) -> Result<CreatedInvitation> {
        self.write(Method::POST, &["invitations"], invitation).await
    }

    pub async fn revoke_invitation(&self, id: &str) -> Result<()> {
        self.delete(&["invitations", id]).await
    }
}

/// For the operator.
impl Client {
    pub async fn users(&self) -> Result<Vec<User>> {
        self.all(&["operator", "users"]).await
    }

    pub async fn delete_user(&self, email: &str) -> Result<()> {
        self.delete(&["operator", "users", email]).await
    }

    pub async fn issue_password_reset(&self, email: &str) -> Result<Link> {
        parse(self.manage(Method::POST, &["operator", "users", email, "password-reset"])?).await
    }

    pub async fn dismiss_operator(&self, email: &str) -> Result<()> {
        self.delete(&["operator", "users", email, "operator"]).await
    }

    pub async fn invite_operator(&self, invitation: &NewOperator) -> Result<CreatedInvitation> {
        self.write(Method::POST, &["operator", "invitations"], invitation).await
    }

    pub async fn invite_tenant_member(&self, tenant: &str, invitation: &NewInvitation) -> Result<CreatedInvitation> {
        self.write(Method::POST, &["operator", "tenants", tenant, "invitations"], invitation).await
    }

    pub async fn all_invitations(&self) -> Result<Vec<Invitation>> {
        self.all(&["operator", "invitations"]).await
    }

    pub async fn revoke_any_invitation(&self, id: &str) -> Result<()> {
        self.delete(&["operator", "invitations", id]).await
    }

    pub async fn machines(&self) -> Result<Vec<Machine>> {
        self.all(&["operator", "machines"]).await
    }
}
