use anser_billing::{self as billing, Customer};
use anser_client::types;

use super::limits;

pub fn tenant(Customer { tenant, plan, balance }: Customer) -> types::Tenant {
    types::Tenant {
        name: tenant.name.to_string(),
        plan: plan.to_string(),
        balance: balance.to_string(),
        suspended: tenant.suspended,
        limits: limits(tenant.limits),
        created_at: tenant.created_at,
    }
}

pub fn plan(plan: billing::Plan) -> types::Plan {
    let price = |price: &billing::Price| types::Price {
        meter: price.meter.to_string(),
        unit_price: price.unit_price.to_string(),
    };
    let payment = match plan.payment {
        billing::Payment::Prepaid => types::Payment::Prepaid,
        billing::Payment::Postpaid => types::Payment::Postpaid,
    };
    types::Plan {
        name: plan.name.to_string(),
        payment,
        prices: plan.prices.iter().map(price).collect(),
        created_at: plan.created_at,
    }
}

pub fn usage(currency: &str, billing::Usage { from, to, lines }: billing::Usage) -> types::Usage {
    let line = |line: &billing::UsageLine| types::UsageLine {
        meter: line.meter.to_string(),
        quantity: line.quantity.to_string(),
        amount: line.amount.to_string(),
    };
    types::Usage { currency: currency.into(), from, to, items: lines.iter().map(line).collect(), next: None }
}

pub fn transfer(billing::Transfer { id, time, debit, credit, amount, note }: billing::Transfer) -> types::Transfer {
    let (debit, credit) = (debit.to_string(), credit.to_string());
    types::Transfer { id: id.to_string(), time, debit, credit, amount: amount.to_string(), note }
}
