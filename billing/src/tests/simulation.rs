//! Three months of everything that can go wrong, from a seed. `SIMULATION_SEED` picks another.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs,
    task::Poll,
};

use anser_base::{Name, Unscoped};
use fastrand::Rng;

use super::{
    fake_processor::FakeProcessor,
    naive::{Event, History},
    *,
};
use crate::{
    entity::{account, transfer},
    metering::{UsageKey, journal::Record},
};

anser_base::store_tests!(every_invoice_equals_a_naive_calculation);

const GATEWAYS: [&str; 2] = ["a", "b"];
const TENANTS: usize = 6;

struct World<'a> {
    books: Books<'a>,
    rng: Rng,
    processor: Arc<FakeProcessor>,
    gateways: Vec<Arc<Billing>>,
    plans: Vec<(Name, Tariff)>,
    tenants: Vec<(Member, History)>,
    /// For each gateway, what is in its journal and not yet in the database, with the tenant's place.
    journaled: [Vec<(usize, Event)>; 2],
    /// Requests that have been admitted and not answered.
    in_flight: Vec<(usize, usize, Event, Charge)>,
    open_month: Month,
}

fn tariffs() -> Vec<Tariff> {
    let price = |product: &str, free, tiering, tiers: &[(u64, &str)]| {
        let tiers = tiers
            .iter()
            .map(|&(end, price)| Tier { up_to: Some(end).filter(|&end| end > 0), unit_price: money(price) });
        Price { product: product.parse().unwrap(), free, tiering, tiers: tiers.collect() }
    };
    let flat = |product, unit_price| price(product, 0, Tiering::Graduated, &[(0, unit_price)]);
    let common = [
        flat("tokens", "0.000137"),
        price("gpu_hours:h100", 2, Tiering::Graduated, &[(5, "3.6"), (0, "2.47")]),
        flat("storage_gib_months", "0.023"),
    ];
    let tiers = [(300, "0.011"), (2000, "0.0073"), (0, "0.0031")];
    let tariff = |payment, fee, requests: Option<Price>, qps| Tariff {
        payment,
        monthly_fee: money(fee),
        prices: common.iter().cloned().chain(requests).collect(),
        qps,
        ..Tariff::default()
    };
    vec![
        tariff(Payment::Prepaid, "0", Some(flat("requests", "0.007000000001")), None),
        tariff(Payment::Postpaid, "19.99", Some(price("requests", 150, Tiering::Graduated, &tiers)), None),
        tariff(Payment::Postpaid, "0", Some(price("requests", 50, Tiering::Volume, &tiers)), None),
        tariff(
            Payment::Postpaid,
            "5",
            None,
            Some(Qps::Reserved { qps: 2, hourly_price: money("0.013"), excess_price: money("0.002") }),
        ),
        tariff(Payment::Postpaid, "0", None, Some(Qps::DailyPeak { unit_price: money("0.37") })),
        tariff(Payment::Postpaid, "0", None, Some(Qps::Percentile { unit_price: money("41.3") })),
    ]
}

async fn every_invoice_equals_a_naive_calculation(store: Store) {
    let seed = std::env::var("SIMULATION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut world = World::new(&store, seed).await;
    let (first, end) = (world.open_month, "2026-04-20T00:00:00Z".parse::<Time>().unwrap());
    let mut script = Rng::with_seed(seed);
    while store.clock.now() < end {
        // Where a crash lands depends on the database's timing, which must not change the steps that follow.
        world.rng = script.fork();
        world.step().await;
        world.check_ledger().await;
    }

    world.in_flight.clear();
    world.processor.state.lock().fault_percent = 0;
    world.books.go_to("2026-05-02T00:00:00Z");
    world.settle(1).await;
    world.close(0).await;
    store.clock.advance(Duration::from_hours(2));
    let billing = &world.gateways[0];
    billing.test_upkeep().await;
    assert_eq!(billing.test_differences().await, [""; 0]);

    let (mut late_lines, mut items, mut kept) = (0, BTreeSet::new(), Money::ZERO);
    for (member, history) in &world.tenants {
        let invoices = billing.test_invoices(member).await;
        for month in first.through(world.open_month.previous()) {
            let invoice = invoices.iter().find(|it| it.month == month && it.corrects.is_none());
            let lines = invoice.iter().flat_map(|it| &it.lines).filter(|it| it.line.amount != Money::ZERO);
            late_lines += lines.clone().filter(|it| it.month != month).count();
            items.extend(lines.clone().map(|it| it.line.item.name()));
            let mut amounts: Vec<_> = lines.map(|it| it.line.amount.trillionths()).collect();
            amounts.sort_unstable();
            let total = invoice.map_or(0, |it| it.total().trillionths());
            assert_eq!((amounts, total), history.invoice(first, month), "seed {seed}, {month}: {invoice:#?}");
            for (invoice, (entry, line)) in
                invoice.iter().flat_map(|it| it.lines.iter().zip(1..).map(move |line| (it, line)))
            {
                let rows = billing.trace(member.tenant(), &invoice.number, line).await.unwrap();
                assert_eq!(
                    rows.iter().map(|row| row.amount).sum::<Money>(),
                    entry.line.amount,
                    "seed {seed}: {entry:?}"
                );
            }
        }
        let payments = billing.list_payments(member.tenant(), &PageRequest::default()).await.unwrap().items;
        kept += payments
            .iter()
            .filter(|it| it.state == PaymentState::Succeeded)
            .map(|it| it.amount - it.refunded - it.disputed)
            .sum();
    }
    assert_eq!(kept, world.processor.takings(), "seed {seed}: the books have what the processor took");
    let charges = &world.processor.state.lock().charges;
    assert_eq!(
        charges.iter().map(|it| it.0).collect::<BTreeSet<_>>().len(),
        charges.len(),
        "seed {seed}: charged twice"
    );
    assert!(
        late_lines > 0 && items.len() == 9 && kept > Money::ZERO,
        "seed {seed} tests too little: {late_lines} late, {items:?}"
    );
}

impl<'a> World<'a> {
    async fn new(store: &'a Store, seed: u64) -> Self {
        let (mut books, mut rng, processor) =
            (Books::new(store).await, Rng::with_seed(seed), FakeProcessor::new(&store.clock, seed));
        books.processor = Some(processor.clone());
        let (billing, mut plans, mut tenants) = (books.gateway(GATEWAYS[0]).await, Vec::new(), Vec::new());
        for (index, tariff) in tariffs().into_iter().enumerate() {
            let (member, tax) = (billing.test_tenant(&format!("t{index}"), tariff.clone()).await, rng.i128(0..2500));
            let tax_rate = format!("{}.{:02}", tax / 100, tax % 100).parse().ok();
            billing.test_update(&member, CustomerUpdate { tax_rate, ..CustomerUpdate::default() }).await;
            billing.begin_checkout(&member, None, "https://example.com").await.unwrap();
            plans.push((member.tenant_name().clone(), tariff.clone()));
            tenants.push((
                member,
                History { plans: vec![(store.clock.now().timestamp(), tariff)], events: Vec::new(), tax },
            ));
        }
        processor.state.lock().fault_percent = 25;
        let (gateways, open_month) = (vec![billing, books.gateway(GATEWAYS[1]).await], Month::of(store.clock.now()));
        Self {
            books,
            rng,
            processor,
            gateways,
            plans,
            tenants,
            journaled: Default::default(),
            in_flight: Vec::new(),
            open_month,
        }
    }

    fn now(&self) -> i64 {
        self.books.store.clock.now().timestamp()
    }

    async fn step(&mut self) {
        // The second gateway seldom settles, so that its usage comes late and out of order.
        let (any, usual, tenant) =
            (self.rng.usize(0..2), usize::from(self.rng.u8(0..12) == 0), self.rng.usize(0..TENANTS));
        let (billing, member, operator) =
            (Arc::clone(&self.gateways[0]), self.tenants[tenant].0.clone(), Operator::local());
        match self.rng.u8(0..100) {
            0..14 => self.admit(any, tenant).await,
            14..24 => self.answer(),
            24..36 => self.add_traffic(any, tenant),
            36..42 => self.add_gpu_time(any, tenant),
            42..44 => self.store(tenant).await,
            44..48 => self.change_plan(tenant).await,
            48..56 => self.settle(usual).await,
            56..60 => {
                // Usage that waits in the other journal is late if it is from a month that this closes.
                self.add_traffic(1 - usual, tenant);
                self.add_gpu_time(1 - usual, tenant);
                self.close(usual).await;
            }
            60..62 => billing.review().await.unwrap(),
            62..68 => drop(billing.work_off(Lane::Payments).await.unwrap()),
            68..74 => {
                drop(billing);
                self.crash(usual).await;
            }
            74..77 => {
                self.settle(0).await;
                let expires_at = self.rng.bool().then(|| self.books.store.clock.now() + DAY * self.rng.u32(1..20));
                let credit = Credit {
                    amount: Money::from_trillionths(self.rng.i128(1..9_000_000_000_000)),
                    expires_at,
                    ..Credit::default()
                };
                billing.add_credit(&operator, member.tenant_name(), credit).await.unwrap();
            }
            77..78 => self.processor.state.lock().declines = self.rng.u8(0..3) == 0,
            78..82 => self.take_money_back(&member).await,
            _ => self.books.store.clock.advance(Duration::from_secs(if self.rng.bool() {
                self.rng.u64(0..90)
            } else {
                self.rng.u64(0..300_000)
            })),
        }
    }

    fn event(&self, tenant: usize, meter: Meter, second: i64, steps: u64) -> Event {
        let plan = Some(self.tenants[tenant].1.plans.len() - 1);
        Event {
            product: meter.into(),
            seconds: second..second + 1,
            plan,
            steps: steps.into(),
            arrived_in: Month::default(),
        }
    }

    async fn admit(&mut self, gateway: usize, tenant: usize) {
        let (billing, tokens) = (Arc::clone(&self.gateways[gateway]), self.rng.u64(1..5000));
        if let Ok(mut charge) = billing.reserve(&self.tenants[tenant].0, ENDPOINT, None).await
            && billing.reserve_tokens(&mut charge, 2 * tokens).await.is_ok()
        {
            charge.count(tokens, Duration::ZERO);
            self.in_flight.push((gateway, tenant, self.event(tenant, Meter::Tokens, self.now(), tokens), charge));
        }
    }

    fn answer(&mut self) {
        self.rng.shuffle(&mut self.in_flight);
        for (gateway, tenant, tokens, charge) in self.in_flight.split_off(self.in_flight.len() / 2) {
            self.gateways[gateway].record(vec![charge]).unwrap();
            self.journaled[gateway]
                .extend([(tenant, Event { product: Product::REQUESTS, steps: 1, ..tokens.clone() }), (tenant, tokens)]);
        }
    }

    /// More requests than could be admitted one by one. A percentile needs over 5% of the minutes to be busy.
    fn add_traffic(&mut self, gateway: usize, tenant: usize) {
        let (member, history) = &self.tenants[tenant];
        let (term, (since, tariff)) = (history.plans.len() as i32 - 1, &history.plans[history.plans.len() - 1]);
        let minutes = if matches!(tariff.qps, Some(Qps::Percentile { .. })) { 500 } else { 4 };
        let (tenant_id, key, last) = (member.tenant(), member.key(), self.now() / 60);
        for minute in (last - minutes).max(since / 60 + 1)..=last {
            let (usage, steps) = (
                UsageKey { tenant: tenant_id, minute, product: Product::REQUESTS, source: ENDPOINT, key, term },
                self.rng.u64(1..200),
            );
            self.gateways[gateway]
                .journal
                .lock()
                .append(&[Record { usage, steps, held: Money::ZERO, is_on_key: false }])
                .unwrap();
            self.journaled[gateway].push((tenant, self.event(tenant, Meter::Requests, minute * 60, steps)));
        }
    }

    fn add_gpu_time(&mut self, gateway: usize, tenant: usize) {
        let (end, gpu_millis) = (self.now() - self.rng.i64(0..400_000), self.rng.u32(1..=8000));
        let (seconds, holding) = (
            end - self.rng.i64(1..1500)..end,
            Holding { gpu_millis, gpu_type: "h100".parse().ok(), ..Holding::default() },
        );
        self.gateways[gateway]
            .record_time(self.tenants[tenant].0.tenant(), ENDPOINT, &holding, seconds.clone())
            .unwrap();
        let product = "gpu_hours:h100".parse().unwrap();
        self.journaled[gateway].push((
            tenant,
            Event { product, seconds, plan: None, steps: gpu_millis.into(), arrived_in: Month::default() },
        ));
    }

    async fn store(&mut self, tenant: usize) {
        let (now, mib, (member, history)) = (self.now(), self.rng.u64(0..900_000), &mut self.tenants[tenant]);
        self.gateways[0].set_stored(member.tenant(), Stored::Models, async |_| Ok(mib << 20)).await.unwrap();
        history
            .events
            .iter_mut()
            .filter(|event| event.seconds.end == i64::MAX)
            .for_each(|event| event.seconds.end = now);
        let product = Meter::StorageGibMonths.into();
        history.events.push(Event {
            product,
            seconds: now..i64::MAX,
            plan: None,
            steps: mib.into(),
            arrived_in: Month::default(),
        });
    }

    async fn change_plan(&mut self, tenant: usize) {
        let (now, (plan, tariff), (member, history)) =
            (self.now(), self.plans[self.rng.usize(0..TENANTS)].clone(), &mut self.tenants[tenant]);
        if history.plans.last().is_some_and(|(_, current)| *current != tariff) {
            self.gateways[0]
                .test_update(member, CustomerUpdate { plan: Some(plan), ..CustomerUpdate::default() })
                .await;
            self.gateways[1].review().await.unwrap();
            history.plans.push((now, tariff));
        }
    }

    async fn settle(&mut self, gateway: usize) {
        self.gateways[gateway].settle().await.unwrap();
        for (tenant, event) in self.journaled[gateway].drain(..) {
            self.tenants[tenant].1.events.push(Event { arrived_in: self.open_month, ..event });
        }
    }

    async fn close(&mut self, gateway: usize) {
        self.settle(gateway).await;
        self.gateways[gateway].close_months().await.unwrap();
        self.open_month = Month::of(self.books.store.clock.now() - self.books.settings.close_after);
    }

    /// A gateway dies in the middle of its work, and comes back with a copy of a journal that it has partly settled.
    async fn crash(&mut self, gateway: usize) {
        let (billing, kind, mut polls) = (Arc::clone(&self.gateways[gateway]), self.rng.u8(0..4), self.rng.u32(1..150));
        let files =
            fs::read_dir(self.books.store.folder().join(GATEWAYS[gateway])).unwrap().map(|entry| entry.unwrap().path());
        let copies: Vec<_> = files.map(|path| (fs::read(&path).unwrap(), path)).collect();
        if kind == 0 {
            self.settle(gateway).await;
        }
        let mut work = Box::pin(async {
            match kind {
                0 => billing.close_months().await.map(drop),
                1 => billing.settle().await,
                2 => billing.post().await,
                _ => billing.work_off(Lane::Payments).await.map(drop),
            }
        });
        let cut_short = |context: &mut std::task::Context| {
            polls -= 1;
            if polls == 0 { Poll::Ready(Ok(())) } else { work.as_mut().poll(context) }
        };
        std::future::poll_fn(cut_short).await.unwrap();
        drop(work);

        self.in_flight.retain(|request| request.0 != gateway);
        // Its renewals of leases die with it.
        while Arc::strong_count(&billing) > 2 {
            tokio::task::yield_now().await;
        }
        copies.into_iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
        self.gateways[gateway] = self.books.gateway(GATEWAYS[gateway]).await;
        if kind == 0 { self.close(gateway).await } else { self.settle(gateway).await }
    }

    async fn take_money_back(&mut self, member: &Member) {
        let (billing, operator) = (&self.gateways[0], Operator::local());
        if let Some(invoice) =
            billing.test_invoices(member).await.pop().filter(|it| it.corrects.is_none() && it.subtotal > money("1"))
        {
            let noted = billing
                .issue_credit_note(&operator, &invoice.number, Some(money("0.33")), "goodwill".into(), None)
                .await;
            noted.unwrap();
        }
        let payments = billing.list_payments(member.tenant(), &PageRequest::default()).await.unwrap().items;
        let is_whole = |it: &PaymentRecord| {
            it.state == PaymentState::Succeeded && it.refunded + it.refunding + it.disputed == Money::ZERO
        };
        let Some(PaymentRecord { id, intent_id: Some(intent), amount, .. }) = payments.into_iter().find(is_whole)
        else {
            return;
        };
        if self.rng.bool() {
            billing.refund(&operator, member.tenant_name(), id, Some(money("0.25"))).await.unwrap();
        } else {
            self.processor.state.lock().charges[intent.parse::<usize>().unwrap()].2.disputed = amount;
            for billing in &self.gateways {
                billing.take_webhook(intent.as_bytes(), &format!("dispute of {intent}")).await.unwrap();
            }
        }
    }

    /// Debits equal credits, with each tenant's side taken from its account's own row.
    async fn check_ledger(&self) {
        let (snapshot, mut tenants, mut others) =
            (self.books.store.database.snapshot().await.unwrap(), BTreeMap::new(), HashMap::new());
        for row in transfer::Entity::everywhere().all(&snapshot).await.unwrap() {
            assert!(row.amount > Money::ZERO);
            for (side, amount) in [(row.debit, -row.amount), (row.credit, row.amount)] {
                *if side == LedgerAccount::Tenant {
                    tenants.entry(row.tenant_id).or_default()
                } else {
                    others.entry(side).or_insert(Money::ZERO)
                } += amount;
            }
        }
        let accounts = account::Entity::everywhere().all(&snapshot).await.unwrap();
        accounts.iter().for_each(|account| {
            assert_eq!(account.posted, tenants.get(&account.tenant_id).copied().unwrap_or_default())
        });
        assert_eq!(
            accounts.iter().map(|account| account.posted).chain(others.into_values()).sum::<Money>(),
            Money::ZERO
        );
    }
}
