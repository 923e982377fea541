use super::{fake_processor::FakeProcessor, *};

anser_base::store_tests!(
    case_20_closing_twice_at_once_every_hour_gives_one_invoice_and_one_charge,
    a_declined_card_is_retried_and_then_suspends_until_a_new_one_pays,
    a_charge_for_an_invoice_that_was_paid_meanwhile_is_withdrawn,
    an_outage_of_the_processor_suspends_nobody,
    an_automatic_top_up_is_bounded_and_ends_with_a_dispute,
);

async fn with_card<'a>(store: &'a Store, tariff: Tariff) -> (Books<'a>, Arc<FakeProcessor>, Arc<Billing>, Member) {
    let (mut books, processor) = (Books::new(store).await, FakeProcessor::new(&store.clock, 0));
    books.processor = Some(processor.clone());
    let billing = books.gateway("a").await;
    let acme = billing.test_tenant("acme", tariff).await;
    save_card(&billing, &acme).await;
    (books, processor, billing, acme)
}

async fn save_card(billing: &Billing, member: &Member) {
    billing.begin_checkout(member, None, "https://example.com").await.unwrap();
    billing.test_upkeep().await;
}

/// The black-box tests run the server east of UTC.
async fn case_20_closing_twice_at_once_every_hour_gives_one_invoice_and_one_charge(store: Store) {
    let (books, processor, billing, acme) = with_card(&store, per_request(Payment::Postpaid, "1")).await;
    let other = books.gateway("b").await;
    books.go_to("2026-01-31T09:30:00Z");
    for _ in 0..30 {
        billing.test_calls(&acme, 1).await;
        billing.settle().await.unwrap();
        tokio::join!(billing.test_upkeep(), other.test_upkeep());
        store.clock.advance(Duration::from_hours(1));
    }
    let [invoice] = &billing.test_invoices(&acme).await[..] else { panic!() };
    assert_eq!((invoice.month.to_string(), invoice.total()), ("2026-01".into(), money("15")));
    assert_eq!(processor.takings(), money("15"));
    assert_eq!(processor.state.lock().charges.len(), 1);
}

async fn a_declined_card_is_retried_and_then_suspends_until_a_new_one_pays(store: Store) {
    let (books, processor, billing, acme) = with_card(&store, per_request(Payment::Postpaid, "7")).await;
    billing.test_calls(&acme, 1).await;
    processor.state.lock().declines = true;
    books.go_to("2026-02-01T06:00:00Z");
    let mut tries = Vec::new();
    for day in 0..20 {
        billing.test_upkeep().await;
        tries.resize(processor.state.lock().charges.len(), day);
        assert_eq!(
            billing.test_account(&acme).await.standing,
            if day < 14 { Standing::PastDue } else { Standing::Suspended },
            "{day}"
        );
        store.clock.advance(DAY);
    }
    assert_eq!(tries, [0, 1, 4, 11]);

    processor.state.lock().declines = false;
    save_card(&billing, &acme).await;
    let account = billing.test_account(&acme).await;
    assert_eq!((account.standing, account.balance, acme.suspended()), (Standing::Good, Money::ZERO, false));
}

async fn an_outage_of_the_processor_suspends_nobody(store: Store) {
    let (books, processor, billing, acme) = with_card(&store, per_request(Payment::Postpaid, "7")).await;
    billing.test_calls(&acme, 1).await;
    processor.state.lock().fault_percent = 100;
    for time in ["2026-02-01T06:00:00Z", "2026-04-01T06:00:00Z"] {
        books.go_to(time);
        billing.test_upkeep().await;
    }
    assert!(!acme.suspended());
    processor.state.lock().fault_percent = 0;
    store.clock.advance(Duration::from_mins(1));
    billing.test_upkeep().await;
    assert_eq!((billing.test_account(&acme).await.owed, processor.takings()), (Money::ZERO, money("7")));
}

async fn an_automatic_top_up_is_bounded_and_ends_with_a_dispute(store: Store) {
    let (_, processor, billing, acme) = with_card(&store, per_request(Payment::Prepaid, "1")).await;
    let rule = AutoTopUp { below: money("1"), amount: money("2") };
    billing
        .update_own_account(&acme, OwnUpdate { auto_top_up: Some(Some(rule)), ..OwnUpdate::default() })
        .await
        .unwrap();
    let mut answered = 0;
    for _ in 0..15 {
        billing.test_upkeep().await;
        answered += billing.test_calls(&acme, 5).await;
    }
    assert_eq!((answered, processor.takings()), (20, money("20")));

    processor.state.lock().charges[0].2.disputed = money("2");
    billing.take_webhook(b"0", "event").await.unwrap();
    billing.test_upkeep().await;
    let account = billing.test_account(&acme).await;
    assert_eq!((account.balance, account.auto_top_up), (money("-2"), None));
    assert_eq!(billing.test_differences().await, [""; 0]);
}

async fn a_charge_for_an_invoice_that_was_paid_meanwhile_is_withdrawn(store: Store) {
    let (books, processor, billing, acme) = with_card(&store, per_request(Payment::Postpaid, "30")).await;
    billing.test_calls(&acme, 1).await;
    books.go_to("2026-02-01T06:00:00Z");
    billing.settle().await.unwrap();
    billing.close_months().await.unwrap();
    billing.record_payment(&Operator::local(), acme.tenant_name(), money("20"), String::new(), None).await.unwrap();
    billing.test_upkeep().await;
    let account = billing.test_account(&acme).await;
    assert_eq!((processor.takings(), account.balance, account.standing), (money("10"), Money::ZERO, Standing::Good));
}
