use super::*;

anser_base::store_tests!(
    case_21_a_gpu_across_midnight_is_split_between_the_months,
    case_22_credit_pays_a_charge_and_its_tax,
    case_23_late_usage_is_a_labelled_line_of_the_next_invoice,
    case_24_a_plan_change_gives_two_lines,
    a_new_version_of_a_plan_leaves_the_past_alone,
    credit_notes_give_back_the_tax_and_never_more_than_the_invoice,
    an_unpaid_invoice_suspends_after_the_grace_until_it_is_paid,
    verification_finds_what_was_tampered_with,
);

fn lines(invoice: &Invoice) -> Vec<String> {
    invoice.lines.iter().map(|it| format!("{}: {} for {}", it.description, it.line.amount, it.line.quantity)).collect()
}

fn second(time: &str) -> i64 {
    time.parse::<Time>().unwrap().timestamp()
}

/// With a tenant that has been there since the month began.
async fn from_february<'a>(store: &'a Store, tariff: Tariff) -> (Books<'a>, Arc<Billing>, Member) {
    let books = Books::new(store).await;
    books.go_to("2026-02-01T00:00:00Z");
    let billing = books.gateway("a").await;
    let acme = billing.test_tenant("acme", tariff).await;
    (books, billing, acme)
}

async fn close_on(books: &Books<'_>, billing: &Billing, day: &str) {
    books.go_to(&format!("{day}T06:00:00Z"));
    billing.test_upkeep().await;
    assert_eq!(billing.test_differences().await, [""; 0]);
}

async fn set_tax(billing: &Billing, member: &Member, percent: &str) {
    billing
        .test_update(member, CustomerUpdate { tax_rate: Some(percent.parse().unwrap()), ..CustomerUpdate::default() })
        .await;
}

async fn case_21_a_gpu_across_midnight_is_split_between_the_months(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let prices = vec![
        Price::flat("gpu_hours:h100".parse::<Product>().unwrap(), money("3.60")),
        Price::flat(Meter::GpuHours, money("1")),
    ];
    let acme = billing.test_tenant("acme", Tariff { prices, ..Tariff::default() }).await;
    books.go_to("2026-02-01T00:45:00Z");
    let (seconds, gpu) = (second("2026-01-31T23:30:00Z")..second("2026-02-01T00:45:00Z"), |kind: &str, gpu_millis| {
        Holding { gpu_millis, gpu_type: kind.parse().ok(), ..Holding::default() }
    });
    billing.record_time(acme.tenant(), ENDPOINT, &gpu("h100", 1000), seconds.clone()).unwrap();
    billing.record_time(acme.tenant(), ENDPOINT, &gpu("l4", 250), seconds.end - 1440..seconds.end).unwrap();

    close_on(&books, &billing, "2026-03-01").await;
    let [january, february] = &billing.test_invoices(&acme).await[..] else { panic!() };
    assert_eq!((january.total(), &*january.number), (money("1.80"), "INV-000001"));
    assert_eq!(lines(february), ["GPU hours on h100: 2.70 for 0.75", "GPU hours on l4: 0.10 for 0.1"]);
}

async fn case_22_credit_pays_a_charge_and_its_tax(store: Store) {
    let (books, billing, acme) = from_february(&store, per_request(Payment::Prepaid, "14.29")).await;
    set_tax(&billing, &acme, "24").await;
    billing.test_credit(&acme, "100.00").await;
    billing.test_calls(&acme, 1).await;
    close_on(&books, &billing, "2026-03-01").await;

    let Issued { invoice, unpaid } = billing.invoice(acme.tenant(), "INV-000001").await.unwrap();
    assert_eq!(
        [invoice.tax, invoice.total(), invoice.credit_applied, unpaid],
        ["3.43", "17.72", "17.72", "0"].map(money)
    );
    assert_eq!(billing.test_account(&acme).await.balance, money("82.28"));
}

async fn case_23_late_usage_is_a_labelled_line_of_the_next_invoice(store: Store) {
    let books = Books::new(&store).await;
    let billing = books.gateway("a").await;
    let acme = billing.test_tenant("acme", per_request(Payment::Postpaid, "0.01")).await;
    books.go_to("2026-01-31T23:59:00Z");
    billing.test_calls(&acme, 10).await;
    books.gateway("cut-off").await.test_calls(&acme, 7).await;
    close_on(&books, &billing, "2026-02-01").await;
    let january = billing.test_invoices(&acme).await.remove(0);

    billing.test_calls(&acme, 20).await;
    books.gateway("cut-off").await;
    close_on(&books, &billing, "2026-03-01").await;
    let [unchanged, february] = &billing.test_invoices(&acme).await[..] else { panic!() };
    assert_eq!((unchanged, january.total()), (&january, money("0.10")));
    assert_eq!(
        lines(february),
        [
            "Requests: 0.20 for 20",
            "Late usage from 2026-01: Requests (plan acme version 1, 15 Jan 12:00 to 1 Feb 00:00): 0.07 for 7"
        ]
    );
    let [traced] = &billing.trace(acme.tenant(), &february.number, 2).await.unwrap()[..] else { panic!() };
    assert_eq!((traced.day.to_string(), traced.amount), ("2026-01-31".into(), money("0.07")));
    assert!(
        !books.sql("UPDATE invoices SET number = 'x' WHERE closes IS NOT NULL").await
            && !books.sql("DELETE FROM invoices").await
    );
}

async fn case_24_a_plan_change_gives_two_lines(store: Store) {
    let (books, billing, acme) = from_february(&store, per_request(Payment::Postpaid, "0.01")).await;
    books.go_to("2026-02-10T09:30:30Z");
    billing.test_calls(&acme, 100).await;
    let plan = Some(billing.test_plan("dearer", per_request(Payment::Postpaid, "0.02")).await);
    billing.test_update(&acme, CustomerUpdate { plan, ..CustomerUpdate::default() }).await;
    billing.test_calls(&acme, 100).await;

    close_on(&books, &billing, "2026-03-01").await;
    let invoice = billing.test_invoices(&acme).await.remove(0);
    let expected = [
        "Requests (plan acme version 1, 1 Feb 00:00 to 10 Feb 09:30): 1.00 for 100",
        "Requests (plan dearer version 1, 10 Feb 09:30 to 1 Mar 00:00): 2.00 for 100",
    ];
    assert_eq!((lines(&invoice), invoice.total()), (expected.map(String::from).into(), money("3.00")));
}

async fn a_new_version_of_a_plan_leaves_the_past_alone(store: Store) {
    let with_fee = |fee, price| Tariff { monthly_fee: money(fee), ..per_request(Payment::Postpaid, price) };
    let (books, billing, acme) = from_february(&store, with_fee("28", "0.01")).await;
    billing.test_calls(&acme, 10).await;
    books.go_to("2026-02-08T00:00:00Z");
    let limits = anser_tenants::Limits { endpoints: 3, ..Default::default() };
    let revised = NewPlan { tariff: with_fee("56", "0.05"), limits, is_private: false };
    for _ in 0..2 {
        assert_eq!(
            billing.revise_plan(&Operator::local(), acme.tenant_name(), revised.clone()).await.unwrap().version,
            2
        );
    }
    billing.test_calls(&acme, 10).await;
    assert_eq!(acme.limits().endpoints, 3);

    close_on(&books, &billing, "2026-03-01").await;
    let invoice = billing.test_invoices(&acme).await.remove(0);
    let amounts: Vec<_> = invoice.lines.iter().map(|it| (it.plan_version, it.line.amount)).collect();
    assert_eq!(
        amounts,
        [(1, "7"), (1, "0.10"), (2, "42"), (2, "0.50")].map(|(version, amount)| (version, money(amount)))
    );
    let fee = billing.trace(acme.tenant(), &invoice.number, 1).await.unwrap();
    assert_eq!(fee.iter().map(|row| row.amount).collect::<Vec<_>>(), [money("1"); 7]);
}

async fn credit_notes_give_back_the_tax_and_never_more_than_the_invoice(store: Store) {
    let (books, billing, acme) = from_february(&store, per_request(Payment::Postpaid, "0.10")).await;
    set_tax(&billing, &acme, "25").await;
    billing.test_calls(&acme, 1).await;
    close_on(&books, &billing, "2026-03-01").await;
    billing.test_calls(&acme, 1).await;
    close_on(&books, &billing, "2026-04-01").await;

    let credit = async |amount: Option<&str>| {
        let note =
            billing.issue_credit_note(&Operator::local(), "INV-000002", amount.map(money), "outage".into(), None).await;
        note.map(|note| format!("{} {} {}", note.number, note.subtotal, note.tax)).map_err(|error| error.message)
    };
    assert_eq!(credit(Some("0.02")).await.unwrap(), "CN-000001 0.02 0.01");
    assert!(
        credit(Some("0.09")).await.unwrap_err().contains("only 0.08")
            && credit(Some("0.001")).await.unwrap_err().contains("too precise")
    );
    assert_eq!(credit(None).await.unwrap(), "CN-000002 0.08 0.02");
    assert!(credit(None).await.is_err());
    let unpaid = async |number| billing.invoice(acme.tenant(), number).await.unwrap().unpaid;
    assert_eq!([unpaid("INV-000001").await, unpaid("INV-000002").await], [money("0.13"), Money::ZERO]);
    assert_eq!(billing.test_differences().await, [""; 0]);
}

async fn an_unpaid_invoice_suspends_after_the_grace_until_it_is_paid(store: Store) {
    let (books, billing, acme) = from_february(&store, per_request(Payment::Postpaid, "5")).await;
    subscribe(&billing, &acme, AlertSettings::default()).await;
    billing.test_calls(&acme, 2).await;
    *books.inbox.is_down.lock() = true;
    close_on(&books, &billing, "2026-03-01").await;
    *books.inbox.is_down.lock() = false;
    // Usage that is on no invoice yet is not overdue.
    billing.test_calls(&acme, 1).await;

    use Standing::{Good, PastDue, Suspended};
    for (day, standing) in
        [("03-02", Good), ("03-30", Good), ("03-31", PastDue), ("04-13", PastDue), ("04-14", Suspended)]
    {
        close_on(&books, &billing, &format!("2026-{day}")).await;
        assert_eq!(
            (billing.test_account(&acme).await.standing, acme.suspended()),
            (standing, standing == Suspended),
            "{day}"
        );
    }
    for (amount, standing) in [("9.99", Suspended), ("0.01", Good)] {
        billing
            .record_payment(&Operator::local(), acme.tenant_name(), money(amount), String::new(), None)
            .await
            .unwrap();
        assert_eq!((billing.test_account(&acme).await.standing, acme.suspended()), (standing, standing == Suspended));
    }
    billing.test_upkeep().await;
    assert_eq!(
        books.events(),
        ["invoice.issued", "standing.changed", "invoice.issued", "standing.changed", "standing.changed"]
    );
}

async fn verification_finds_what_was_tampered_with(store: Store) {
    let (books, billing, acme) = from_february(&store, per_request(Payment::Postpaid, "0.01")).await;
    billing.test_calls(&acme, 10).await;
    close_on(&books, &billing, "2026-03-01").await;
    for (damage, repair, expected) in [
        ("usage_buckets SET steps = 11", "usage_buckets SET steps = 10", "INV-000001 has lines of 0.10 for 2026-02"),
        ("usage_days SET steps = 11", "usage_days SET steps = 10", "the daily sums of 2026-02"),
        (
            "accounts SET posted = '1.00'",
            "accounts SET posted = '-0.10'",
            "the balance is 1.00, but works out as -0.10",
        ),
        (
            "document_counters SET last_number = last_number + 1",
            "document_counters SET last_number = last_number - 1",
            "INV-000002 is missing",
        ),
    ] {
        assert!(books.sql(&format!("UPDATE {damage}")).await);
        let differences = billing.test_differences().await;
        assert!(differences.iter().any(|it| it.starts_with(expected)), "{differences:?}");
        assert!(books.sql(&format!("UPDATE {repair}")).await && billing.test_differences().await.is_empty());
    }
}
