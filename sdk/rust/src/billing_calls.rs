//! The calls about money.

use bytes::Bytes;
use reqwest::Method;

use crate::{
    Client,
    transport::{Result, parse, send},
    types::*,
};

/// For a tenant's key.
impl Client {
    pub async fn balance(&self) -> Result<Balance> {
        self.get(&["balance"]).await
    }

    pub async fn usage(&self, query: &UsageQuery) -> Result<Usage> {
        parse(self.manage(Method::GET, &["usage"])?.query(query)).await
    }

    pub async fn usage_csv(&self, query: &UsageQuery) -> Result<Bytes> {
        send(self.manage(Method::GET, &["usage", "export"])?.query(query)).await
    }

    pub async fn ledger(&self, page: &PageQuery) -> Result<List<Transfer>> {
        self.page(&["ledger"], page).await
    }

    pub async fn account(&self) -> Result<Account> {
        self.get(&["account"]).await
    }

    pub async fn update_account(&self, update: &AccountUpdate) -> Result<Account> {
        self.write(Method::PATCH, &["account"], update).await
    }

    pub async fn key_caps(&self) -> Result<Vec<KeyCap>> {
        self.get::<List<_>>(&["account", "key-caps"]).await.map(|list| list.items)
    }

    pub async fn set_key_cap(&self, key: &str, cap: &NewKeyCap) -> Result<KeyCap> {
        self.write(Method::PUT, &["account", "key-caps", key], cap).await
    }

    pub async fn remove_key_cap(&self, key: &str) -> Result<()> {
        self.delete(&["account", "key-caps", key]).await
    }

    pub async fn remove_card(&self) -> Result<()> {
        self.delete(&["account", "card"]).await
    }

    pub async fn alerts(&self) -> Result<Alerts> {
        self.get(&["alerts"]).await
    }

    pub async fn update_alerts(&self, update: &AlertsUpdate) -> Result<Alerts> {
        self.write(Method::PATCH, &["alerts"], update).await
    }

    pub async fn send_test_alert(&self) -> Result<()> {
        send(self.manage(Method::POST, &["alerts", "test"])?).await.map(drop)
    }

    pub async fn deliveries(&self, page: &PageQuery) -> Result<List<Delivery>> {
        self.page(&["alerts", "deliveries"], page).await
    }

    pub async fn invoices(&self, page: &PageQuery) -> Result<List<Invoice>> {
        self.page(&["invoices"], page).await
    }

    pub async fn invoice(&self, number: &str) -> Result<Invoice> {
        self.get(&["invoices", number]).await
    }

    pub async fn invoice_file(&self, number: &str, format: FileFormat) -> Result<Bytes> {
        send(self.manage(Method::GET, &["invoices", number, "file"])?.query(&FileQuery { format: Some(format) })).await
    }

    pub async fn trace(&self, number: &str, line: u32) -> Result<List<TraceRow>> {
        self.get(&["invoices", number, "lines", &line.to_string()]).await
    }

    pub async fn payments(&self, page: &PageQuery) -> Result<List<PaymentRecord>> {
        self.page(&["payments"], page).await
    }

    pub async fn begin_checkout(&self, checkout: &NewCheckout) -> Result<Checkout> {
        self.write(Method::POST, &["checkouts"], checkout).await
    }

    /// Its own, and those that are not private.
    pub async fn offered_plans(&self) -> Result<Vec<Plan>> {
        self.all(&["plans"]).await
    }

    pub async fn estimate(&self, load: &Load) -> Result<Vec<Estimate>> {
        self.all_from(|| Ok(self.manage(Method::POST, &["estimates"])?.json(load))).await
    }
}

/// For an operator key.
impl Client {
    pub async fn create_plan(&self, plan: &NewPlan) -> Result<Plan> {
        self.write(Method::POST, &["operator", "plans"], plan).await
    }

    /// Makes a new version, which holds for the plan's tenants from now on.
    pub async fn revise_plan(&self, plan: &NewPlan) -> Result<Plan> {
        self.write(Method::PUT, &["operator", "plans", &plan.name], plan).await
    }

    pub async fn plans(&self) -> Result<Vec<Plan>> {
        self.all(&["operator", "plans"]).await
    }

    pub async fn plan(&self, name: &str) -> Result<Plan> {
        self.get(&["operator", "plans", name]).await
    }

    pub async fn plan_versions(&self, name: &str) -> Result<Vec<Plan>> {
        self.all(&["operator", "plans", name, "versions"]).await
    }

    pub async fn estimate_for_all_plans(&self, load: &Load) -> Result<Vec<Estimate>> {
        self.all_from(|| Ok(self.manage(Method::POST, &["operator", "estimates"])?.json(load))).await
    }

    pub async fn add_credit(&self, tenant: &str, credit: &NewCredit) -> Result<Transfer> {
        self.write(Method::POST, &["operator", "tenants", tenant, "credits"], credit).await
    }

    pub async fn tenant_usage(&self, tenant: &str, query: &UsageQuery) -> Result<Usage> {
        parse(self.manage(Method::GET, &["operator", "tenants", tenant, "usage"])?.query(query)).await
    }

    pub async fn tenant_usage_csv(&self, tenant: &str, query: &UsageQuery) -> Result<Bytes> {
        send(self.manage(Method::GET, &["operator", "tenants", tenant, "usage", "export"])?.query(query)).await
    }

    pub async fn tenant_ledger(&self, tenant: &str, page: &PageQuery) -> Result<List<Transfer>> {
        self.page(&["operator", "tenants", tenant, "ledger"], page).await
    }

    pub async fn tenant_payments(&self, tenant: &str, page: &PageQuery) -> Result<List<PaymentRecord>> {
        self.page(&["operator", "tenants", tenant, "payments"], page).await
    }

    pub async fn record_payment(&self, tenant: &str, payment: &NewPayment) -> Result<PaymentRecord> {
        self.write(Method::POST, &["operator", "tenants", tenant, "payments"], payment).await
    }

    pub async fn refund(&self, tenant: &str, payment: &str, refund: &Refund) -> Result<PaymentRecord> {
        self.write(Method::PUT, &["operator", "tenants", tenant, "payments", payment, "refund"], refund).await
    }

    pub async fn all_invoices(&self, query: &InvoiceQuery) -> Result<List<Invoice>> {
        parse(self.manage(Method::GET, &["operator", "invoices"])?.query(query)).await
    }

    pub async fn any_invoice(&self, number: &str) -> Result<Invoice> {
        self.get(&["operator", "invoices", number]).await
    }

    pub async fn any_invoice_file(&self, number: &str, format: FileFormat) -> Result<Bytes> {
        let request = self.manage(Method::GET, &["operator", "invoices", number, "file"])?;
        send(request.query(&FileQuery { format: Some(format) })).await
    }

    pub async fn any_trace(&self, number: &str, line: u32) -> Result<List<TraceRow>> {
        self.get(&["operator", "invoices", number, "lines", &line.to_string()]).await
    }

    pub async fn issue_credit_note(&self, number: &str, note: &NewCreditNote) -> Result<Invoice> {
        self.write(Method::POST, &["operator", "invoices", number, "credit-notes"], note).await
    }

    /// Issues the invoices that are due now, as the server does by itself every few minutes.
    pub async fn close_months(&self) -> Result<Closing> {
        parse(self.manage(Method::POST, &["operator", "billing", "close"])?).await
    }

    pub async fn verify_billing(&self) -> Result<Vec<Verdict>> {
        self.all(&["operator", "billing", "verification"]).await
    }

    pub async fn revenue(&self, month: Option<&str>) -> Result<Vec<Revenue>> {
        self.all_from(|| Ok(self.manage(Method::GET, &["operator", "billing", "revenue"])?.query(&[("month", month)])))
            .await
    }
}
