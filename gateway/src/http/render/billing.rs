use anser_base::{Currency, Money};
use anser_billing::{self as billing, Customer, Qps, Tiering};
use anser_client::types;

use super::limits;

fn text(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

pub fn tenant(currency: Currency, Customer { tenant, account: own }: Customer) -> types::Tenant {
    types::Tenant {
        name: tenant.name.to_string(),
        plan: own.plan.to_string(),
        balance: own.balance.to_string(),
        suspended: tenant.suspended,
        limits: limits(tenant.limits),
        account: account(currency, own),
        created_at: tenant.created_at,
        deleted_at: tenant.deleted_at,
    }
}

pub fn account(currency: Currency, account: billing::Account) -> types::Account {
    let promotion =
        |it: &billing::Promotion| types::Promotion { remaining: it.remaining.to_string(), expires_at: it.expires_at };
    types::Account {
        plan: account.plan.to_string(),
        payment: payment(account.payment),
        currency: currency.to_string(),
        balance: account.balance.to_string(),
        promotions: account.promotions.iter().map(promotion).collect(),
        spent: account.spent.to_string(),
        owed: currency.show(account.owed),
        standing: match account.standing {
            billing::Standing::Good => types::Standing::Good,
            billing::Standing::PastDue => types::Standing::PastDue,
            billing::Standing::Suspended => types::Standing::Suspended,
        },
        cap: text(account.caps.own),
        operator_cap: text(account.caps.operators),
        billing_name: account.profile.name,
        address: account.profile.address,
        tax_id: account.profile.tax_id,
        tax_percent: account.profile.tax_rate.to_string(),
        card: account.card.map(|billing::Card { brand, last_digits, .. }| types::Card { brand, last_digits }),
        auto_top_up: account
            .auto_top_up
            .map(|it| types::AutoTopUp { below: it.below.to_string(), amount: it.amount.to_string() }),
    }
}

fn payment(payment: billing::Payment) -> types::Payment {
    match payment {
        billing::Payment::Prepaid => types::Payment::Prepaid,
        billing::Payment::Postpaid => types::Payment::Postpaid,
    }
}

pub fn plan(billing::Plan { name, version, terms, created_at }: billing::Plan) -> types::Plan {
    let qps = |qps| {
        let (form, unit_price, reserved) = match qps {
            Qps::Reserved { qps, hourly_price, excess_price } => {
                (types::QpsForm::Reserved, hourly_price, Some((qps, excess_price)))
            }
            Qps::DailyPeak { unit_price } => (types::QpsForm::DailyPeak, unit_price, None),
            Qps::Percentile { unit_price } => (types::QpsForm::Percentile, unit_price, None),
        };
        let (reserved, excess_price) = reserved.unzip();
        types::QpsPrice { form, unit_price: unit_price.to_string(), reserved, excess_price: text(excess_price) }
    };
    types::Plan {
        name: name.to_string(),
        version,
        payment: payment(terms.tariff.payment),
        monthly_fee: terms.tariff.monthly_fee.to_string(),
        prices: terms.tariff.prices.iter().map(price).collect(),
        qps: terms.tariff.qps.map(qps),
        preemptible_discount_percent: terms.tariff.preemptible_discount_percent,
        limits: limits(terms.limits),
        private: terms.is_private,
        created_at,
    }
}

fn price(price: &billing::Price) -> types::Price {
    let tier = |tier: &billing::Tier| types::Tier { up_to: tier.up_to, unit_price: tier.unit_price.to_string() };
    let tiers =
        |tiering| (price.tiering == tiering && price.tiers.len() > 1).then(|| price.tiers.iter().map(tier).collect());
    types::Price {
        meter: price.product.meter.to_string(),
        gpu_type: text(price.product.gpu_type()),
        free: Some(price.free).filter(|&free| free > 0),
        unit_price: if let [only] = price.tiers[..] { Some(only.unit_price.to_string()) } else { None },
        graduated: tiers(Tiering::Graduated),
        volume: tiers(Tiering::Volume),
    }
}

pub fn estimate(
    currency: Currency,
    billing::Estimate { plan, month, lines, total }: billing::Estimate,
) -> types::Estimate {
    let line = |line: &billing::Line| types::EstimateLine {
        item: line.item.name(),
        quantity: line.quantity.to_string(),
        unit_price: line.unit_price.to_string(),
        amount: currency.show(line.amount),
    };
    let (plan, month, total, lines) =
        (plan.to_string(), month.to_string(), currency.show(total), lines.iter().map(line).collect());
    types::Estimate { plan, month, currency: currency.to_string(), total, lines }
}

pub fn usage(currency: Currency, billing::Usage { from, to, lines, fees }: billing::Usage) -> types::Usage {
    let total = fees + lines.iter().map(|line| line.amount).sum::<Money>();
    let line = |line: billing::UsageLine| types::UsageLine {
        day: line.day,
        endpoint: text(line.endpoint),
        key: text(line.key),
        labels: line.labels.into_iter().map(|(name, value)| (name.to_string(), value)).collect(),
        meter: line.product.meter.to_string(),
        gpu_type: text(line.product.gpu_type()),
        preemptible: line.product.is_preemptible,
        quantity: line.quantity.to_string(),
        amount: line.amount.to_string(),
    };
    let (items, fees, total) = (lines.into_iter().map(line).collect(), fees.to_string(), total.to_string());
    types::Usage { currency: currency.to_string(), from, to, items, fees, total, next: None }
}

pub fn transfer(
    billing::Transfer { id, time, kind, debit, credit, amount, note }: billing::Transfer,
) -> types::Transfer {
    let (kind, debit, credit) = (kind.to_string(), debit.to_string(), credit.to_string());
    types::Transfer { id: id.to_string(), time, kind, debit, credit, amount: amount.to_string(), note }
}

pub fn key_cap(billing::KeyCap { key, cap, spent, .. }: billing::KeyCap) -> types::KeyCap {
    types::KeyCap { key: key.to_string(), cap: cap.to_string(), spent: spent.to_string() }
}

pub fn alerts(settings: billing::AlertSettings, new_secret: Option<&[u8]>) -> types::Alerts {
    let billing::AlertSettings { spend, cap_percent, low_balance, webhook_url, emails } = settings;
    let (spend, webhook_secret) =
        (spend.iter().map(Money::to_string).collect(), new_secret.map(anser_courier::show_secret));
    types::Alerts { spend, cap_percent, low_balance: text(low_balance), webhook_url, emails, webhook_secret }
}

pub fn delivery(delivery: billing::Delivery) -> types::Delivery {
    let billing::Delivery { id, kind: event, email, created_at, attempts, next_attempt_at, last_error } = delivery;
    let state = match (next_attempt_at, &last_error) {
        (Some(_), _) => types::DeliveryState::Pending,
        (None, None) => types::DeliveryState::Delivered,
        (None, Some(_)) => types::DeliveryState::Failed,
    };
    types::Delivery { id: id.to_string(), event, email, state, attempts, next_attempt_at, last_error, created_at }
}

pub fn invoice(currency: Currency, billing::Issued { invoice, unpaid }: billing::Issued) -> types::Invoice {
    let show = |amount: Money| currency.show(if invoice.corrects.is_some() { -amount } else { amount });
    let line = |(entry, line): (&billing::InvoiceLine, u32)| types::InvoiceLine {
        line,
        item: entry.line.item.name(),
        description: entry.description.clone(),
        month: entry.month.to_string(),
        plan: Some(entry.plan.to_string()),
        plan_version: Some(entry.plan_version),
        quantity: entry.line.quantity.to_string(),
        unit_price: entry.line.unit_price.to_string(),
        amount: show(entry.line.amount),
    };
    let credit = invoice.corrects.iter().map(|(_, reason)| types::InvoiceLine {
        line: 1,
        item: "credit".into(),
        description: reason.clone(),
        month: invoice.month.to_string(),
        plan: None,
        plan_version: None,
        quantity: "1".into(),
        unit_price: show(invoice.subtotal),
        amount: show(invoice.subtotal),
    });
    let (customer, due) = (&invoice.customer, (invoice.total() - invoice.credit_applied).max(Money::ZERO));
    types::Invoice {
        number: invoice.number.clone(),
        corrects: invoice.corrects.as_ref().map(|(number, _)| number.clone()),
        month: invoice.month.to_string(),
        issued_at: invoice.issued_at,
        due_at: invoice.due_at,
        issuer: invoice.issuer.clone(),
        tenant: invoice.tenant.to_string(),
        billing_name: if customer.name.is_empty() { invoice.tenant.to_string() } else { customer.name.clone() },
        address: customer.address.clone(),
        tax_id: customer.tax_id.clone(),
        currency: currency.to_string(),
        lines: invoice.lines.iter().zip(1..).map(line).chain(credit).collect(),
        subtotal: show(invoice.subtotal),
        tax_percent: customer.tax_rate.to_string(),
        tax: show(invoice.tax),
        total: show(invoice.total()),
        credit_applied: show(invoice.credit_applied),
        amount_due: currency.show(if invoice.corrects.is_some() { Money::ZERO } else { due }),
        unpaid: currency.show(unpaid),
    }
}

pub fn trace_row(billing::TraceRow { day, source, quantity, amount }: billing::TraceRow) -> types::TraceRow {
    types::TraceRow { day, endpoint: text(source), quantity: text(quantity), amount: amount.to_string() }
}

pub fn payment_record(currency: Currency, payment: billing::PaymentRecord) -> types::PaymentRecord {
    types::PaymentRecord {
        id: payment.id.to_string(),
        purpose: payment.purpose.to_string(),
        state: payment.state.to_string(),
        amount: currency.show(payment.amount),
        refunded: currency.show(payment.refunded),
        refund_pending: currency.show(payment.refunding),
        disputed: currency.show(payment.disputed),
        processor_id: payment.intent_id,
        note: payment.note,
        created_at: payment.created_at,
    }
}

pub fn revenue(billing::Revenue { tenant, item, quantity, amount }: billing::Revenue) -> types::Revenue {
    types::Revenue { tenant: tenant.to_string(), item, quantity: quantity.to_string(), amount: amount.to_string() }
}

pub fn verdict(billing::Verdict { tenant, invoices, differences }: billing::Verdict) -> types::Verdict {
    types::Verdict { tenant: text(tenant), invoices: invoices as u64, differences }
}
