use std::fs;

use super::*;

anser_base::store_tests!(
    case_18_usage_is_counted_once_through_failures_and_replays,
    damage_to_the_journal_loses_only_the_damaged_records,
    the_ledger_is_append_only_and_ignores_a_repeated_credit,
    storage_is_billed_by_the_second_of_each_calendar_month,
);

async fn case_18_usage_is_counted_once_through_failures_and_replays(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = funded(&billing, Payment::Postpaid, "0.01", "1").await;
    let once = ["3", "0.03", "0.97"];
    assert_eq!(billing.test_calls(&acme, 3).await, 3);

    // The write fails late, after the offset and the buckets have been written.
    assert!(books.sql("ALTER TABLE usage_samples RENAME TO hidden").await);
    assert!(billing.settle().await.is_err());
    assert!(books.sql("ALTER TABLE hidden RENAME TO usage_samples").await);
    assert_eq!(bill(&billing, &acme).await, once, "retry");

    billing.unsettled.lock().await[0].position = 0;
    assert_eq!(bill(&billing, &acme).await, once, "replay, as after a commit whose reply was lost");

    let file = books.journal_file("a");
    let copy = fs::read(&file).unwrap();
    assert_eq!(bill(&*books.gateway("a").await, &acme).await, once, "restart");
    assert!(!file.exists());
    fs::write(&file, copy).unwrap();
    assert_eq!(bill(&*books.gateway("a").await, &acme).await, once, "replay of a restored file");
}

async fn damage_to_the_journal_loses_only_the_damaged_records(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = funded(&billing, Payment::Prepaid, "0.01", "1").await;
    billing.test_calls(&acme, 5).await;

    let file = books.journal_file("a");
    let mut bytes = fs::read(&file).unwrap();
    bytes[100] ^= 1;
    bytes.pop();
    fs::write(&file, bytes).unwrap();
    let billing = books.gateway("a").await;
    assert_eq!(bill(&billing, &acme).await, ["3", "0.03", "0.97"]);
    assert_eq!(billing.test_calls(&acme, 200).await, 97, "the dead run's lease is free again");
}

async fn the_ledger_is_append_only_and_ignores_a_repeated_credit(store: Store) {
    let mut books = Books::new(&store).await;
    let (billing, operator) = (books.gateway("a").await, Operator::local());
    let acme = funded(&billing, Payment::Prepaid, "0.01", "999999999999.999999999999").await;
    let credit = async |amount| {
        let credit = Credit { amount: money(amount), note: "é".into(), expires_at: None, reference: Some("r".into()) };
        billing.add_credit(&operator, acme.tenant_name(), credit).await
    };
    assert_eq!(credit("5").await.unwrap(), credit("5").await.unwrap());
    assert!(credit("0").await.is_err() && credit("-1").await.is_err());
    assert_eq!(billing.test_account(&acme).await.balance.to_string(), "1000000000004.999999999999");

    assert!(!books.sql("UPDATE ledger SET amount = '0.00'").await && !books.sql("DELETE FROM ledger").await);
    books.settings.currency = "EUR".parse().unwrap();
    assert!(books.try_gateway("b").await.is_err_and(|error| error.message.contains("kept in USD")));
}

async fn storage_is_billed_by_the_second_of_each_calendar_month(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = billing
        .test_tenant(
            "acme",
            Tariff { prices: vec![Price::flat(Meter::StorageGibMonths, money("31"))], ..Tariff::default() },
        )
        .await;
    let store_gib =
        async |gib: u64| billing.set_stored(acme.tenant(), Stored::Models, async |_| Ok(gib << 30)).await.unwrap();
    books.go_to("2026-01-30T00:00:00Z");
    store_gib(2).await;
    books.go_to("2026-02-15T00:00:00Z");
    store_gib(0).await;
    books.go_to("2026-03-02T00:00:00Z");
    billing.test_upkeep().await;
    let totals: Vec<_> = billing.test_invoices(&acme).await.iter().map(Invoice::total).collect();
    assert_eq!(totals, [money("4"), money("31")], "two days of 31, and then half a month");
}
