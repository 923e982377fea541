//! Which gateways there are, and which of them leads.
//!
//! The database is the only judge. Each change of leader begins a term, and what only a leader may do checks its
//! term within its own transaction. So a leader that was frozen or cut off commits nothing once it has been replaced.

use std::sync::atomic::Ordering::SeqCst;

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, LockType, OnConflict},
};

pub use crate::entity::{gateway::Model as Gateway, leader::Model as Lead};
use crate::{
    Code, Database, Error, GatewayId, Result, Transaction, Unscoped,
    entity::{gateway, leader},
};

/// The term of SQLite's one server, and of a command, which need no fence.
pub(crate) const ALONE: i64 = 0;
const FOLLOWING: i64 = -1;

impl Database {
    /// Adds a gateway to the roster, or shows that it is still alive.
    pub async fn report(&self, gateway: Gateway) -> Result<()> {
        use gateway::Column::{Address, Id, Name, SeenAt, StartedAt, Version};

        let replace = OnConflict::column(Id).update_columns([Name, Address, Version, StartedAt, SeenAt]).to_owned();
        let insert = gateway::Entity::insert(gateway.into_active_model()).on_conflict(replace);
        Ok(insert.exec_without_returning(self.write_directly()).await.map(drop)?)
    }

    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        Ok(gateway::Entity::everywhere().order_by_asc(gateway::Column::Id).all(self.read()).await?)
    }

    pub async fn strike_off(&self, id: GatewayId) -> Result<()> {
        let delete = gateway::Entity::delete_everywhere().filter(gateway::Column::Id.eq(id));
        Ok(delete.exec(self.write_directly()).await.map(drop)?)
    }

    pub async fn lead(&self) -> Result<Lead> {
        let row = leader::Entity::everywhere().one(self.read()).await?;
        row.ok_or_else(|| Error::internal("the table leader is empty"))
    }

    /// Begins the term after `seen`, unless another gateway was quicker. It waits for the last leader's transactions.
    pub async fn seize_lead(&self, seen: Lead, by: GatewayId) -> Result<bool> {
        let is_seized = self.end_term(seen.term, Some(by)).await?;
        if is_seized {
            self.term.store(seen.term + 1, SeqCst);
        }
        Ok(is_seized)
    }

    /// Leaves the lead to whoever wants it.
    pub async fn resign(&self) -> Result<()> {
        self.end_term(self.term.swap(FOLLOWING, SeqCst), None).await.map(drop)
    }

    /// From now on [`Self::check_lead`] fails, until the lead is seized.
    pub fn follow(&self) {
        self.term.store(FOLLOWING, SeqCst);
    }

    /// Whether the term is this gateway's.
    pub fn holds(&self, lead: Lead) -> bool {
        self.term.load(SeqCst) == lead.term
    }

    /// Fails unless this gateway leads. Within a transaction, it then leads until that ends.
    pub async fn check_lead(&self, within: &impl ConnectionTrait) -> Result<()> {
        let term = self.term.load(SeqCst);
        let own = leader::Entity::everywhere().filter(leader::Column::Term.eq(term)).lock(LockType::KeyShare);
        if term != ALONE && own.one(within).await?.is_none() {
            return Err(Code::Unavailable.because("another gateway has taken the lead; try again"));
        }
        Ok(())
    }

    /// Begins a change that only the leader may make.
    pub async fn write_as_leader(&self) -> Result<Transaction> {
        let transaction = self.write().await?;
        self.check_lead(&transaction).await.map(|()| transaction)
    }

    async fn end_term(&self, term: i64, next: Option<GatewayId>) -> Result<bool> {
        let update = leader::Entity::update_everywhere().filter(leader::Column::Term.eq(term));
        let update = update.col_expr(leader::Column::Term, Expr::val(term + 1));
        let update = update.col_expr(leader::Column::GatewayId, Expr::val(next.map(|id| id.0)));
        Ok(update.exec(self.write_directly()).await?.rows_affected == 1)
    }
}
