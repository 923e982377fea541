use std::time::Duration;

use anser_base::{Code, KeyId, Page, PageRequest, Result, Time, Unscoped};
use sea_orm::{ActiveModelTrait, ColumnTrait, Condition, IntoActiveModel, Order, QueryFilter, sea_query::Expr};

use crate::{
    Operator, Tenants,
    entity::operator_key::{self, Column},
    secret::{self, OPERATOR_PREFIX, Secret},
};

const MAX_GRACE: Duration = Duration::from_hours(30 * 24);

#[derive(Debug)]
pub struct OperatorKey {
    pub hint: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

impl From<operator_key::Model> for OperatorKey {
    fn from(operator_key::Model { hint, created_at, expires_at, .. }: operator_key::Model) -> Self {
        Self { hint, created_at, expires_at }
    }
}

impl Tenants {
    pub fn has_operator_key(&self) -> bool {
        !self.directory.entries.read().operator_keys.is_empty()
    }

    /// Issues a new operator key, and ends every other one after `grace`.
    ///
    /// `keep` gets the key before the change is committed, so a failure to save it locks nobody out.
    pub async fn rotate_operator_key(
        &self,
        by: &Operator,
        grace: Duration,
        keep: impl FnOnce(&Secret) -> Result<()>,
    ) -> Result<(OperatorKey, Secret)> {
        if grace > MAX_GRACE {
            return Err(Code::InvalidRequest.because("the grace period is at most 30 days"));
        }
        let (change, now) = (self.change().await?, self.clock.now());
        operator_key::Entity::update_everywhere()
            .col_expr(Column::ExpiresAt, Expr::value(now + grace))
            .col_expr(Column::Revision, Expr::value(change.revision))
            .filter(valid_after(now + grace))
            .exec(&change.transaction)
            .await?;

        change.withdraw_offers_of_operator_keys().await?;

        let secret = Secret::generate(OPERATOR_PREFIX);
        let row = operator_key::Model {
            id: KeyId::generate(),
            hash: secret::hash(secret.expose()).into(),
            hint: secret.hint(),
            created_at: now,
            expires_at: None,
            revision: change.revision,
        };
        let row = row.into_active_model().insert(&change.transaction).await?;
        let detail = format!("other keys end in {} s", grace.as_secs());
        self.audit(&change.transaction, by.actor(None), "operator_key.rotate", &row.hint, detail).await?;
        keep(&secret)?;
        change.commit().await?;
        Ok((row.into(), secret))
    }

    /// The operator keys that still work, newest first.
    pub async fn list_operator_keys(&self, _: &Operator, page: &PageRequest) -> Result<Page<OperatorKey>> {
        let rows = operator_key::Entity::everywhere().filter(valid_after(self.clock.now()));
        Ok(page.fetch::<KeyId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?.map(Into::into))
    }
}

fn valid_after(time: Time) -> Condition {
    Condition::any().add(Column::ExpiresAt.is_null()).add(Column::ExpiresAt.gt(time))
}
