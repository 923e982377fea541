use anser_tenants::{NewKey, Role};

use super::*;

anser_base::store_tests!(
    case_19_a_dollar_buys_exactly_a_hundred_concurrent_calls,
    two_gateways_never_overspend_and_a_dead_one_lets_go,
    a_failed_request_is_refunded_and_new_credit_works_at_once,
    tokens_and_engine_time_are_reserved_and_billed_as_used,
    a_cap_holds_to_the_cent_and_starts_anew_each_month,
    a_keys_cap_stops_that_key_alone,
    a_price_that_is_known_only_later_counts_against_the_cap,
    an_allowance_and_reserved_qps_need_no_credit_of_their_own,
    a_volume_price_gives_promotional_credit_back_as_such,
    a_trickle_of_requests_holds_only_a_part_of_the_credit_and_stops_no_workload,
    time_eats_into_a_lease_and_promotional_credit_goes_first,
);

async fn set_cap(billing: &Billing, member: &Member, cap: Option<&str>) {
    billing.update_own_account(member, OwnUpdate { cap: Some(cap.map(money)), ..OwnUpdate::default() }).await.unwrap();
}

async fn case_19_a_dollar_buys_exactly_a_hundred_concurrent_calls(store: Store) {
    let billing = Books::new(&store).await.gateway("a").await;
    let acme = funded(&billing, Payment::Prepaid, "0.01", "1.00").await;
    assert_eq!(billing.test_calls(&acme, 500).await, 100);
    assert_eq!(bill(&billing, &acme).await, ["100", "1.00", "0.00"]);
}

async fn two_gateways_never_overspend_and_a_dead_one_lets_go(store: Store) {
    let books = Books::new(&store).await;
    let first = books.gateway("a").await;
    let acme = funded(&first, Payment::Prepaid, "0.01", "1.00").await;
    let second = books.gateway("b").await;
    assert_eq!(first.test_calls(&acme, 1).await, 1);
    assert_eq!(bill(&first, &acme).await[2], "0.99", "a lease is a hold, not a charge");

    assert_eq!(second.test_calls(&acme, 200).await, 75, "the first gateway holds a quarter");
    store.clock.advance(crate::admission::EXPIRES_AFTER);
    assert_eq!(second.test_calls(&acme, 200).await, 24);
    assert_eq!(first.test_calls(&acme, 200).await, 0, "an expired lease is not spent");
    assert_eq!(bill(&second, &acme).await, ["100", "1.00", "0.00"]);
}

async fn a_failed_request_is_refunded_and_new_credit_works_at_once(store: Store) {
    let billing = Books::new(&store).await.gateway("a").await;
    let acme = funded(&billing, Payment::Prepaid, "0.01", "0.015").await;
    let failing = billing.reserve(&acme, ENDPOINT, None).await.unwrap();
    assert_eq!(billing.test_calls(&acme, 1).await, 0);
    drop(failing);
    assert_eq!(billing.test_calls(&acme, 5).await, 1);
    billing.test_credit(&acme, "0.005").await;
    assert_eq!(billing.test_calls(&acme, 5).await, 1);
    assert_eq!(bill(&billing, &acme).await, ["2", "0.02", "0.00"]);
}

async fn tokens_and_engine_time_are_reserved_and_billed_as_used(store: Store) {
    let billing = Books::new(&store).await.gateway("a").await;
    let prices = [(Meter::Requests, "0.05"), (Meter::Tokens, "0.01"), (Meter::InferenceSeconds, "0.5")];
    let prices = prices.map(|(meter, price)| Price::flat(meter, money(price))).into();
    let acme = billing.test_tenant("acme", Tariff { payment: Payment::Prepaid, prices, ..Tariff::default() }).await;
    billing.test_credit(&acme, "1.00").await;

    let embed = async |most, used| {
        let mut charge = billing.reserve(&acme, ENDPOINT, Some(Duration::from_millis(100))).await?;
        billing.reserve_tokens(&mut charge, most).await?;
        charge.count(used, Duration::from_millis(100));
        billing.record(vec![charge])
    };
    assert_eq!(embed(91, 1).await.unwrap_err().code, Code::NoCredit);
    embed(90, 30).await.unwrap();
    // A worker that reports more than was reserved cannot overdraw the account.
    embed(50, 1000).await.unwrap();

    assert_eq!(billing.test_account(&acme).await.balance, Money::ZERO);
    let lines = billing.usage(acme.tenant(), None, None, &[]).await.unwrap().lines;
    assert_eq!(lines.iter().map(|line| line.quantity.to_string()).collect::<Vec<_>>(), ["2", "80", "0.2"]);
}

async fn a_cap_holds_to_the_cent_and_starts_anew_each_month(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = billing.test_tenant("acme", per_request(Payment::Postpaid, "0.03")).await;
    subscribe(&billing, &acme, AlertSettings { spend: vec![money("0.30")], ..AlertSettings::default() }).await;
    assert_eq!(billing.test_calls(&acme, 3).await, 3);
    set_cap(&billing, &acme, Some("1.00")).await;
    assert_eq!(billing.test_calls(&acme, 500).await, 30, "what was not yet settled counts too");
    billing.test_upkeep().await;
    store.clock.advance(Duration::from_secs(2));
    assert_eq!(billing.reserve(&acme, ENDPOINT, None).await.err().unwrap().code, Code::SpendCapReached);
    billing.test_upkeep().await;
    assert_eq!(books.events(), ["spend.threshold", "spend.threshold", "cap.reached"]);

    billing.test_update(&acme, CustomerUpdate { cap: Some(Some(money("1.50"))), ..CustomerUpdate::default() }).await;
    set_cap(&billing, &acme, None).await;
    assert_eq!(billing.test_calls(&acme, 500).await, 17, "the operator's cap stays");
    billing.settle().await.unwrap();
    books.go_to("2026-02-01T00:00:00Z");
    assert_eq!(billing.test_calls(&acme, 500).await, 50);
}

async fn a_keys_cap_stops_that_key_alone(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = funded(&billing, Payment::Prepaid, "0.01", "1.00").await;
    let key = NewKey { name: "intern".parse().unwrap(), role: Role::Developer, scopes: None, expires_at: None };
    let (key, secret) = books.tenants.create_key(&acme, key).await.unwrap();
    let intern = books.tenants.authenticate(secret.expose()).unwrap().member().unwrap();

    billing.test_calls(&intern, 5).await;
    billing.set_key_cap(&acme, &key.name, Some(money("0.20"))).await.unwrap();
    assert_eq!([billing.test_calls(&intern, 100).await, billing.test_calls(&acme, 30).await], [15, 30]);
    let billing = books.gateway("a").await;
    assert_eq!(billing.test_calls(&intern, 100).await, 0, "after a restart");
    assert_eq!(billing.key_caps(acme.tenant()).await.unwrap()[0].spent, money("0.20"));
    billing.set_key_cap(&acme, &key.name, None).await.unwrap();
    assert_eq!(billing.test_calls(&intern, 100).await, 50);
}

async fn a_price_that_is_known_only_later_counts_against_the_cap(store: Store) {
    let books = Books::new(&store).await;
    books.go_to("2026-01-16T00:00:00Z");
    let billing = books.gateway("a").await;
    let acme = billing
        .test_tenant("acme", Tariff { qps: Some(Qps::DailyPeak { unit_price: money("1") }), ..Tariff::default() })
        .await;
    set_cap(&billing, &acme, Some("1.50")).await;
    for (calls, admitted, spent) in [(60, 60, "1.00"), (30, 30, "1.50"), (1, 0, "1.50")] {
        assert_eq!(billing.test_calls(&acme, calls).await, admitted);
        assert_eq!(billing.test_account(&acme).await.spent, money(spent));
    }
}

async fn an_allowance_and_reserved_qps_need_no_credit_of_their_own(store: Store) {
    let billing = Books::new(&store).await.gateway("a").await;
    let mut tariff = per_request(Payment::Prepaid, "0.01");
    tariff.prices[0].free = 40;
    let acme = billing.test_tenant("acme", tariff).await;
    assert_eq!(billing.test_calls(&acme, 100).await, 40);
    billing.test_credit(&acme, "0.10").await;
    assert_eq!(billing.test_calls(&acme, 100).await, 10);
    assert_eq!(bill(&billing, &acme).await, ["50", "0.10", "0.00"]);

    let qps = Some(Qps::Reserved { qps: 1, hourly_price: money("0.60"), excess_price: money("0.01") });
    let busy = billing.test_tenant("busy", Tariff { payment: Payment::Prepaid, qps, ..Tariff::default() }).await;
    billing.test_credit(&busy, "0.05").await;
    assert_eq!(billing.test_calls(&busy, 100).await, 65);
    store.clock.advance(Duration::from_mins(1));
    billing.test_upkeep().await;
    assert_eq!(billing.test_calls(&busy, 1).await, 0, "the reservation itself is unpaid");
}

async fn a_trickle_of_requests_holds_only_a_part_of_the_credit_and_stops_no_workload(store: Store) {
    let books = Books::new(&store).await;
    let leader = books.gateway("a").await;
    let mut tariff = per_request(Payment::Prepaid, "0.01");
    tariff.prices.push(Price::flat(Meter::CpuHours, money("36")));
    let acme = leader.test_tenant("acme", tariff).await;
    leader.test_credit(&acme, "100").await;
    let follower = books.gateway("b").await;
    for _ in 0..20 {
        assert_eq!(follower.test_calls(&acme, 1).await, 1);
        store.clock.advance(Duration::from_mins(3));
    }
    let budget = leader.budget(&leader.view_book(acme.tenant()).await.unwrap()).unwrap();
    // A quarter, and the requests that are not settled yet.
    assert!(budget.held_elsewhere > money("20") && budget.held_elsewhere <= money("25.20"), "{budget:?}");

    // A workload uses up all that is not held.
    let (mut shortages, now) = (leader.shortages(), store.clock.now().timestamp());
    let holding = crate::Holding { cpu_millis: 10_000, ..Default::default() };
    leader.record_time(acme.tenant(), anser_base::SourceId::generate(), &holding, now - 900..now).unwrap();
    leader.settle().await.unwrap();
    assert!(leader.check_funds(acme.tenant()).is_ok());
    assert_eq!(shortages.try_recv().ok(), Some(acme.tenant()));
}

async fn time_eats_into_a_lease_and_promotional_credit_goes_first(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let mut tariff = per_request(Payment::Prepaid, "0.01");
    tariff.prices.push(Price::flat(Meter::CpuHours, money("36")));
    let acme = billing.test_tenant("acme", tariff).await;
    assert_eq!(billing.check_funds(acme.tenant()).unwrap_err().code, Code::NoCredit);
    billing.test_credit(&acme, "1.00").await;
    let promotion = Credit {
        amount: money("2"),
        expires_at: Some(store.clock.now() + Duration::from_mins(1)),
        ..Credit::default()
    };
    billing.add_credit(&Operator::local(), acme.tenant_name(), promotion).await.unwrap();

    billing.test_calls(&acme, 50).await;
    let account = billing.test_account(&acme).await;
    assert_eq!((account.balance, account.promotions[0].remaining), (money("2.50"), money("1.50")));
    store.clock.advance(Duration::from_mins(2));
    billing.review().await.unwrap();
    assert_eq!(billing.test_account(&acme).await.balance, money("1.00"), "what was paid for is whole");

    let now = store.clock.now().timestamp();
    billing
        .record_time(acme.tenant(), ENDPOINT, &Holding { cpu_millis: 1000, ..Holding::default() }, now - 95..now)
        .unwrap();
    billing.settle().await.unwrap();
    assert_eq!(billing.test_calls(&acme, 100).await, 5);
    assert_eq!(billing.test_account(&acme).await.balance, Money::ZERO);
}

async fn a_volume_price_gives_promotional_credit_back_as_such(store: Store) {
    let billing = Books::new(&store).await.gateway("a").await;
    let tiers = vec![Tier { up_to: Some(10), unit_price: money("1") }, Tier { up_to: None, unit_price: money("0.1") }];
    let prices = vec![Price { product: Product::REQUESTS, free: 0, tiering: Tiering::Volume, tiers }];
    let acme = billing.test_tenant("acme", Tariff { prices, ..Tariff::default() }).await;
    let credit = Credit { amount: money("8"), expires_at: Some(store.clock.now() + DAY), ..Credit::default() };
    billing.add_credit(&Operator::local(), acme.tenant_name(), credit).await.unwrap();
    for (calls, balance) in [(10, "-2"), (1, "6.90")] {
        billing.test_calls(&acme, calls).await;
        assert_eq!(billing.test_account(&acme).await.balance, money(balance));
    }
    store.clock.advance(DAY);
    billing.test_upkeep().await;
    assert_eq!(billing.test_account(&acme).await.balance, Money::ZERO);
}
