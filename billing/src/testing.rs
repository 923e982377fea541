//! Books on a test database, for this crate's tests and those of the floors above.
#![expect(clippy::unwrap_used)]

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Money, Name, PageRequest, SourceId, Time, testing::Store};
use anser_tenants::{Member, Operator, TenantUpdate, Tenants};
use parking_lot::Mutex;

use crate::{
    Account, Billing, Courier, Credit, CustomerUpdate, Invoice, Lane, Meter, NewPlan, Payment, Price, Services,
    Settings, Tariff, processor::Processor,
};

pub const ENDPOINT: SourceId = SourceId(uuid::Uuid::from_u128(1));
pub const DAY: Duration = Duration::from_hours(24);

pub fn money(text: &str) -> Money {
    text.parse().unwrap()
}

pub fn per_request(payment: Payment, price: &str) -> Tariff {
    Tariff { payment, prices: vec![Price::flat(Meter::Requests, money(price))], ..Tariff::default() }
}

/// Keeps the webhooks that it is given, unless it is down.
#[derive(Default)]
pub struct Inbox {
    pub is_down: Mutex<bool>,
    pub received: Mutex<Vec<serde_json::Value>>,
}

#[async_trait::async_trait]
impl Courier for Inbox {
    fn check_url(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn check_email(&self, _: &str) -> Result<(), String> {
        Ok(())
    }

    fn can_mail(&self) -> bool {
        false
    }

    async fn post(&self, _: &str, _: &[u8], _: &str, _: Time, body: String) -> Result<(), String> {
        (!*self.is_down.lock()).then(|| self.received.lock().push(body.parse().unwrap())).ok_or_else(|| "down".into())
    }

    async fn mail(&self, _: &str, _: &str, _: &str, _: String) -> Result<(), String> {
        Err("no mail".into())
    }
}

/// What outlives a gateway.
pub struct Books<'a> {
    pub store: &'a Store,
    pub tenants: Arc<Tenants>,
    pub inbox: Arc<Inbox>,
    pub processor: Option<Arc<dyn Processor>>,
    pub settings: Settings,
}

impl<'a> Books<'a> {
    pub async fn new(store: &'a Store) -> Self {
        let master_key = store.master_key.clone();
        let tenants = Arc::new(Tenants::open(store.database.clone(), store.clock.clone(), master_key).await.unwrap());
        let settings = Settings {
            currency: "USD".parse().unwrap(),
            issuer: "Issuer".into(),
            close_after: Duration::from_hours(6),
            due_after: 30 * DAY,
            suspend_after: Some(14 * DAY),
        };
        Self { store, tenants, inbox: Arc::default(), processor: None, settings }
    }

    /// Opening a name again, without closing, is that gateway's restart after a crash.
    pub async fn gateway(&self, name: &str) -> Arc<Billing> {
        self.try_gateway(name).await.unwrap()
    }

    pub async fn try_gateway(&self, name: &str) -> anser_base::Result<Arc<Billing>> {
        let (Store { database, clock, .. }, courier) = (self.store, Arc::clone(&self.inbox));
        let (tenants, processor) = (Arc::clone(&self.tenants), self.processor.clone());
        let services = Services { database: database.clone(), clock: clock.clone(), tenants, courier, processor };
        Billing::open(services, self.settings.clone(), &self.store.folder().join(name)).await
    }

    pub fn go_to(&self, time: &str) {
        self.store.clock.advance((time.parse::<Time>().unwrap() - self.store.clock.now()).to_std().unwrap());
    }
}

impl Billing {
    pub async fn test_plan(&self, name: &str, tariff: Tariff) -> Name {
        self.create_plan(&Operator::local(), name.parse().unwrap(), NewPlan { tariff, ..NewPlan::default() })
            .await
            .unwrap()
            .name
    }

    /// A tenant on a plan of its own, which has its name.
    pub async fn test_tenant(&self, name: &str, tariff: Tariff) -> Member {
        let name = self.test_plan(name, tariff).await;
        let on_plan = CustomerUpdate { plan: Some(name.clone()), ..CustomerUpdate::default() };
        let (_, key) = self.create_customer(&Operator::local(), name, on_plan, Ok).await.unwrap();
        self.tenants.authenticate(key.expose()).unwrap().member().unwrap()
    }

    pub async fn test_update(&self, member: &Member, update: CustomerUpdate) {
        let access = TenantUpdate { suspended: None, limits: Ok };
        self.update_customer(&Operator::local(), member.tenant_name(), update, access).await.unwrap();
    }

    pub async fn test_credit(&self, member: &Member, amount: &str) {
        self.add_credit(
            &Operator::local(),
            member.tenant_name(),
            Credit { amount: money(amount), ..Credit::default() },
        )
        .await
        .unwrap();
    }

    /// As after a checkout.
    pub async fn test_card(&self, member: &Member, customer: String, card: crate::Card) {
        let saved = self.with_book(member.tenant(), async |_, book| {
            (book.payer.customer, book.payer.card) = (Some(customer), Some(card));
            Ok(())
        });
        saved.await.unwrap();
    }

    /// Makes `count` calls at once, and returns how many were answered. The rest must be for want of money.
    pub async fn test_calls(self: &Arc<Self>, member: &Member, count: usize) -> usize {
        let call = |_| {
            let (billing, member) = (Arc::clone(self), member.clone());
            async move { billing.record(vec![billing.reserve(&member, ENDPOINT, None).await?]) }
        };
        let results = (0..count).map(call).collect::<tokio::task::JoinSet<_>>().join_all().await;
        let mut errors = results.iter().filter_map(|result| result.as_ref().err());
        assert!(errors.all(|error| matches!(error.code, Code::NoCredit | Code::SpendCapReached)), "{results:?}");
        results.iter().flatten().count()
    }

    /// Once everything is settled.
    pub async fn test_account(&self, member: &Member) -> Account {
        self.settle().await.unwrap();
        self.account(member.tenant()).await.unwrap()
    }

    /// Oldest first.
    pub async fn test_invoices(&self, member: &Member) -> Vec<Invoice> {
        let newest_first = self.list_invoices(member.tenant(), &PageRequest::default()).await.unwrap().items;
        newest_first.into_iter().rev().map(|issued| issued.invoice).collect()
    }

    /// Does all that the server's upkeep would do just now.
    pub async fn test_upkeep(&self) {
        self.settle().await.unwrap();
        self.review().await.unwrap();
        self.close_months().await.unwrap();
        for lane in [Lane::Payments, Lane::Notices] {
            while self.work_off(lane).await.unwrap() > 0 {}
        }
    }

    pub async fn test_differences(&self) -> Vec<String> {
        let verdicts = self.verify(&Operator::local(), &PageRequest::default()).await.unwrap().items;
        verdicts.into_iter().flat_map(|verdict| verdict.differences).collect()
    }
}
