//! Who changed what. An event is written in the transaction of the change that it describes.

use anser_base::{AuditEventId, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Transaction, Unscoped};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, Order, QueryFilter, QuerySelect, QueryTrait, Select};

use crate::{Caller, Member, Operator, SignedIn, Tenants, entity::audit_event};

/// Few enough that other changes do not wait long.
const EVENTS_PER_DELETION: u64 = 10_000;

#[derive(Debug)]
pub struct Event {
    pub time: Time,
    pub tenant: Option<Name>,
    pub actor: String,
    pub action: String,
    pub subject: String,
    pub detail: String,
}

/// Who acts, and on which tenant.
pub struct Actor {
    caller: Caller,
    tenant: Option<TenantId>,
    may_be_suspended: bool,
}

impl Member {
    pub fn actor(&self) -> Actor {
        Actor { caller: Caller::Member(self.clone()), tenant: Some(self.tenant()), may_be_suspended: false }
    }

    /// For a change to how the tenant pays, which a suspension must not prevent.
    pub fn payer(&self) -> Actor {
        Actor { may_be_suspended: true, ..self.actor() }
    }
}

impl Operator {
    pub fn actor(&self, tenant: Option<TenantId>) -> Actor {
        Actor { caller: Caller::Operator(self.clone()), tenant, may_be_suspended: true }
    }
}

impl SignedIn {
    pub fn actor(&self, tenant: Option<TenantId>) -> Actor {
        Actor { caller: Caller::User(self.clone()), tenant, may_be_suspended: true }
    }
}

impl Actor {
    pub(crate) fn label(&self) -> String {
        match &self.caller {
            Caller::Operator(operator) => operator.label.clone(),
            Caller::User(user) => format!("user:{}", user.email()),
            Caller::Member(member @ Member { token: Some(_), .. }) => format!("token:{}", member.name()),
            Caller::Member(member @ Member { user: Some(_), .. }) => format!("user:{}", member.name()),
            Caller::Member(member) => format!("key:{}", member.name()),
        }
    }
}

impl Tenants {
    /// Records `action`, such as `key.revoke`, on the resource named `subject`.
    ///
    /// Every change passes here before its commit. So this is also where one fails whose key was revoked,
    /// whose tenant was suspended or whose gateway lost the lead while the call was under way.
    pub async fn audit(
        &self,
        transaction: &Transaction,
        actor: Actor,
        action: &'static str,
        subject: &str,
        detail: String,
    ) -> Result<()> {
        match &actor.caller {
            Caller::Operator(operator) => self.check_operator(operator),
            Caller::User(user) => self.sign_in_with(user.id()).map(drop),
            Caller::Member(member) if actor.may_be_suspended => self.check_key(member),
            Caller::Member(member) => self.check_standing(member),
        }?;
        // A gateway sets a new installation up before it leads.
        if !matches!(&actor.caller, Caller::Operator(operator) if operator.is_local()) {
            self.database.check_lead(transaction).await?;
        }
        self.record(transaction, actor.label(), actor.tenant, action, subject, detail).await
    }

    pub(crate) async fn record(
        &self,
        transaction: &Transaction,
        actor: String,
        tenant_id: Option<TenantId>,
        action: &'static str,
        subject: &str,
        detail: String,
    ) -> Result<()> {
        let event = audit_event::Model {
            id: AuditEventId::generate(),
            tenant_id,
            time: self.clock.now(),
            actor,
            action: action.into(),
            subject: subject.into(),
            detail,
        };
        audit_event::Entity::insert(event.into_active_model()).exec_without_returning(transaction).await?;
        Ok(())
    }

    pub async fn forget_events_before(&self, time: Time) -> Result<()> {
        use audit_event::{Column::Id, Entity};

        loop {
            let old = Entity::everywhere().filter(Id.lt(AuditEventId::first_at(time))).select_only().column(Id);
            let some = Entity::delete_everywhere().filter(Id.in_subquery(old.limit(EVENTS_PER_DELETION).into_query()));
            if some.exec(self.database.write_directly()).await?.rows_affected < EVENTS_PER_DELETION {
                return Ok(());
            }
        }
    }

    /// One tenant's events, newest first.
    pub async fn audit_log(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Event>> {
        self.events(audit_event::Entity::of(tenant), page).await
    }

    pub async fn whole_audit_log(&self, _: &Operator, page: &PageRequest) -> Result<Page<Event>> {
        self.events(audit_event::Entity::everywhere(), page).await
    }

    async fn events(&self, rows: Select<audit_event::Entity>, page: &PageRequest) -> Result<Page<Event>> {
        let rows =
            page.fetch::<AuditEventId, _>(self.database.read(), rows, audit_event::Column::Id, Order::Desc).await?;
        let entries = self.directory.entries.read();
        Ok(rows.map(|audit_event::Model { tenant_id, time, actor, action, subject, detail, .. }| {
            let tenant = tenant_id.and_then(|id| entries.tenants.get(&id)).map(|tenant| tenant.name.clone());
            Event { time, tenant, actor, action, subject, detail }
        }))
    }
}
