//! The real client, over HTTP, under real books.
//!
//! Each scenario runs against the fake in `fake/`. With `STRIPE_TEST_KEY` set, `make test-stripe` runs
//! those that need no injected fault against a Stripe sandbox.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::Arc,
};

use anser_base::{PageRequest, testing::Store};
use anser_billing::{
    AutoTopUp, Billing, OwnUpdate, Payment, PaymentState, Standing,
    testing::{Books, DAY, money, per_request},
};
use anser_tenants::{Member, Operator};
use serde_json::{Value, json};
use stripe_payment::payment_method::AttachPaymentMethod;

use super::*;

anser_base::store_tests!(
    case_25_a_lost_reply_is_charged_once_at_once_or_after_25_hours,
    faults_of_every_kind_move_money_once,
    the_scenarios_pass_on_the_fake
);

/// Stripe's own tokens for a card that pays, and for one that is saved but then declined.
const GOOD_CARD: &str = "pm_card_visa";
const DECLINING_CARD: &str = "pm_card_chargeCustomerFail";

struct Fake {
    process: Child,
    url: String,
}

impl Fake {
    fn start() -> Self {
        let mut command = Command::new("python3");
        command.args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/fake")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    fn client(&self) -> Arc<Stripe> {
        Arc::new(Stripe::new("sk_test_fake", "whsec_fake".into(), Some(&self.url), "USD".parse().unwrap()).unwrap())
    }

    async fn call(&self, method: reqwest::Method, path: &str, body: Value) -> Value {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()
            .unwrap()
            .request(method, format!("{}/_fake/{path}", self.url));
        request.json(&body).send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
    }

    async fn control(&self, path: &str, body: Value) {
        self.call(reqwest::Method::POST, path, body).await;
    }

    /// The amounts of all its objects of one kind.
    async fn amounts(&self, kind: &str) -> Vec<i64> {
        let state = self.call(reqwest::Method::GET, "state", json!({})).await;
        state[kind].as_array().unwrap().iter().map(|object| object["amount"].as_i64().unwrap()).collect()
    }

    /// Moves both clocks, and lets billing catch up.
    async fn wait(&self, store: &Store, billing: &Billing, time: Duration) {
        store.clock.advance(time);
        self.control("clock", json!({"now": store.clock.now().timestamp()})).await;
        billing.test_upkeep().await;
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

async fn open(store: &Store, stripe: &Arc<Stripe>) -> Arc<Billing> {
    let mut books = Books::new(store).await;
    books.processor = Some(stripe.clone());
    books.gateway("a").await
}

/// A request costs 10.00. No program can fill in a Checkout page, so the card is attached directly.
async fn tenant_with(billing: &Billing, stripe: &Stripe, name: &str, payment: Payment, token: &str) -> Member {
    let member = billing.test_tenant(name, per_request(payment, "10")).await;
    let customer = stripe.create_customer(&member.tenant().to_string(), member.tenant_name()).await.unwrap();
    let method = AttachPaymentMethod::new(token).customer(&customer).send(&stripe.client).await.unwrap();
    billing.test_card(&member, customer, card(Some(Expandable::Object(method.into()))).unwrap()).await;
    member
}

async fn case_25_a_lost_reply_is_charged_once_at_once_or_after_25_hours(store: Store) {
    let fake = Fake::start();
    let (stripe, mut expected) = (fake.client(), Vec::new());
    let billing = open(&store, &stripe).await;
    let acme = tenant_with(&billing, &stripe, "acme", Payment::Postpaid, GOOD_CARD).await;
    for (calls, pause) in [(1, Duration::from_secs(5)), (2, Duration::from_hours(25))] {
        billing.test_calls(&acme, calls).await;
        expected.push(calls as i64 * 1000);
        fake.control("faults", json!({"kind": "lose_reply", "method": "POST", "path": "/v1/payment_intents"})).await;
        fake.wait(&store, &billing, 31 * DAY).await;
        assert_eq!(
            (fake.amounts("charges").await, billing.test_account(&acme).await.owed),
            (expected.clone(), money("10").times(calls as u64))
        );

        fake.wait(&store, &billing, pause).await;
        assert_eq!(
            (fake.amounts("charges").await, billing.test_account(&acme).await.owed),
            (expected.clone(), Money::ZERO)
        );
    }
    assert_eq!(billing.test_differences().await, [""; 0]);
}

async fn faults_of_every_kind_move_money_once(store: Store) {
    let (fake, faults) = (Fake::start(), ["lose_reply", "rate_limit", "error_500", "error_500_after_acting"]);
    let stripe = fake.client();
    let billing = open(&store, &stripe).await;
    let acme = tenant_with(&billing, &stripe, "acme", Payment::Postpaid, GOOD_CARD).await;
    for kind in faults {
        let fault = async |path| fake.control("faults", json!({"kind": kind, "method": "POST", "path": path})).await;
        // A 500 is repeated for as long as its key is remembered.
        let outlast_the_key = async || {
            for pause in [Duration::ZERO, Duration::from_mins(1), Duration::from_hours(25)] {
                fake.wait(&store, &billing, pause).await;
            }
        };
        billing.test_calls(&acme, 1).await;
        store.clock.advance(31 * DAY);
        fault("/v1/payment_intents").await;
        outlast_the_key().await;

        let payment = billing.list_payments(acme.tenant(), &PageRequest::default()).await.unwrap().items.remove(0);
        billing.test_credit(&acme, "4").await;
        billing.refund(&Operator::local(), acme.tenant_name(), payment.id, Some(money("4"))).await.unwrap();
        fault("/v1/refunds").await;
        outlast_the_key().await;
        assert_eq!(billing.test_account(&acme).await.balance, Money::ZERO, "{kind}");
    }
    assert_eq!([fake.amounts("charges").await, fake.amounts("refunds").await], [[1000; 4], [400; 4]]);
    assert_eq!(billing.test_differences().await, [""; 0]);
}

async fn the_scenarios_pass_on_the_fake(store: Store) {
    let fake = Fake::start();
    scenarios(&store, &fake.client()).await;
}

#[tokio::test]
#[ignore = "needs a Stripe sandbox; run `make test-stripe`"]
async fn the_scenarios_pass_on_a_stripe_sandbox() {
    let key = std::env::var("STRIPE_TEST_KEY")
        .ok()
        .filter(|key| key.contains("_test_"))
        .expect("STRIPE_TEST_KEY holds a test key");
    scenarios(
        &Store::sqlite().await,
        &Arc::new(Stripe::new(&key, "unused".into(), None, "USD".parse().unwrap()).unwrap()),
    )
    .await;
}

async fn scenarios(store: &Store, stripe: &Arc<Stripe>) {
    let billing = open(store, stripe).await;
    let payer = tenant_with(&billing, stripe, "payer", Payment::Postpaid, GOOD_CARD).await;
    let debtor = tenant_with(&billing, stripe, "debtor", Payment::Postpaid, DECLINING_CARD).await;
    let saver = tenant_with(&billing, stripe, "saver", Payment::Prepaid, GOOD_CARD).await;
    let newest = async |member: &Member| {
        billing.list_payments(member.tenant(), &PageRequest::default()).await.unwrap().items.remove(0)
    };

    // One invoice is collected and one declined, and an empty balance is topped up.
    assert_eq!([billing.test_calls(&payer, 3).await, billing.test_calls(&debtor, 1).await], [3, 1]);
    let auto_top_up = Some(Some(AutoTopUp { below: money("5"), amount: money("20") }));
    billing.update_own_account(&saver, OwnUpdate { auto_top_up, ..OwnUpdate::default() }).await.unwrap();
    store.clock.advance(31 * DAY);
    billing.test_upkeep().await;
    for (member, balance, standing) in
        [(&payer, "0", Standing::Good), (&debtor, "-10", Standing::PastDue), (&saver, "20", Standing::Good)]
    {
        let account = billing.test_account(member).await;
        assert_eq!((account.balance, account.standing), (money(balance), standing));
    }
    let declined = newest(&debtor).await;
    assert!(declined.state == PaymentState::Failed && declined.note.contains("declined"), "{declined:?}");

    // A charge can be found again without its key.
    let (payment, customer) =
        (newest(&saver).await, stripe.create_customer(&saver.tenant().to_string(), saver.tenant_name()).await.unwrap());
    assert_eq!(stripe.find_charge(&customer, payment.id, Time::default()).await, Ok(payment.intent_id));

    billing.refund(&Operator::local(), saver.tenant_name(), payment.id, Some(money("7.50"))).await.unwrap();
    billing.remove_card(&payer).await.unwrap();
    for amount in [Some(money("25")), None] {
        assert!(
            billing.begin_checkout(&saver, amount, "https://example.com/back").await.unwrap().url.starts_with("http")
        );
    }
    billing.test_upkeep().await;
    assert_eq!(
        (billing.test_account(&saver).await.balance, newest(&saver).await.state),
        (money("12.50"), PaymentState::Pending)
    );
    assert_eq!(billing.test_differences().await, [""; 0]);
}
