//! Invoices and usage as files to download.

use anser_base::{Error, Result};
use anser_billing::Group;
use anser_client::types::{Invoice, InvoiceLine, Usage};
use anser_pdf::Sheet;

/// Writes CSV that a spreadsheet reads as it was meant.
struct Table(csv::Writer<Vec<u8>>);

impl Table {
    fn new() -> Self {
        // Without the mark, Excel takes UTF-8 for the local code page.
        Self(csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer("\u{feff}".into()))
    }

    /// A text that could pass for a formula gets a quote before it. `numbers` are our own.
    fn row<T: AsRef<str>>(&mut self, texts: impl IntoIterator<Item = T>, numbers: &[&str]) -> Result<()> {
        for text in texts {
            let quote = if text.as_ref().trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
            self.0.write_field(format!("{quote}{}", text.as_ref())).map_err(Error::internal)?;
        }
        self.0.write_record(numbers).map_err(Error::internal)
    }

    fn finish(self) -> Result<Vec<u8>> {
        self.0.into_inner().map_err(Error::internal)
    }
}

pub fn usage_csv(usage: &Usage, groups: &[Group]) -> Result<Vec<u8>> {
    let heading = |group: &Group| match group {
        Group::Day => "day".into(),
        Group::Endpoint => "endpoint".into(),
        Group::Key => "key".into(),
        Group::Label(name) => format!("label:{name}"),
    };
    let mut table = Table::new();
    table.row(groups.iter().map(heading), &["meter", "gpu_type", "currency", "quantity", "amount"])?;
    for line in &usage.items {
        let cell = |group: &Group| match group {
            Group::Day => line.day.map(|day| day.to_string()),
            Group::Endpoint => line.endpoint.clone(),
            Group::Key => line.key.clone(),
            Group::Label(name) => line.labels.get(name.as_str()).cloned(),
        };
        let meter = format!("{}{}", line.meter, if line.preemptible { "/preemptible" } else { "" });
        let gpu_type = line.gpu_type.as_deref().unwrap_or_default();
        table.row(
            groups.iter().map(|group| cell(group).unwrap_or_default()),
            &[&meter, gpu_type, &usage.currency, &line.quantity, &line.amount],
        )?;
    }
    if usage.fees != anser_base::Money::ZERO.to_string() {
        table.row(groups.iter().map(|_| ""), &["fees", "", &usage.currency, "", &usage.fees])?;
    }
    table.finish()
}

/// A row for each line and one for the tax, so that the amounts add up to the total.
pub fn invoice_csv(invoice: &Invoice) -> Result<Vec<u8>> {
    let (mut table, issued) = (Table::new(), invoice.issued_at.date_naive().to_string());
    let head = ["number", "issued", "tenant", "billing_name", "tax_id", "currency", "month", "item", "description"];
    table.row(head, &["quantity", "unit_price", "amount"])?;
    let common = [&invoice.number, &issued, &invoice.tenant, &invoice.billing_name, &invoice.tax_id, &invoice.currency]
        .map(String::as_str);
    for InvoiceLine { month, item, description, quantity, unit_price, amount, .. } in &invoice.lines {
        table.row(
            common.into_iter().chain([month, item, description].map(String::as_str)),
            &[quantity, unit_price, amount],
        )?;
    }
    let tax = format!("Tax at {}%", invoice.tax_percent);
    table.row(common.into_iter().chain([&invoice.month, "tax", &tax]), &["", "", &invoice.tax])?;
    table.finish()
}

pub fn invoice_sheet(invoice: Invoice) -> Sheet {
    let Invoice { number, month, currency, tax_id, .. } = &invoice;
    let pair = |name: &str, value: &str| [name.to_owned(), value.to_owned()];
    let mut facts =
        vec![pair("Issued", &invoice.issued_at.date_naive().to_string()), pair("Period", &format!("{month}, in UTC"))];
    let mut totals = vec![
        pair("Subtotal", &invoice.subtotal),
        pair(&format!("Tax at {}%", invoice.tax_percent), &invoice.tax),
        pair(&format!("Total in {currency}"), &invoice.total),
    ];
    match &invoice.corrects {
        Some(corrected) => facts.push(pair("Corrects", corrected)),
        None => {
            facts.push(pair("Due", &invoice.due_at.date_naive().to_string()));
            totals.extend([
                pair("Paid from credit", &invoice.credit_applied),
                pair(&format!("To pay in {currency}"), &invoice.amount_due),
            ]);
        }
    }
    facts.push(pair("Account", &invoice.tenant));
    let tax_id = if tax_id.is_empty() { String::new() } else { format!("Tax id: {tax_id}") };
    Sheet {
        title: format!("{} {number}", if invoice.corrects.is_some() { "Credit note" } else { "Invoice" }),
        facts,
        parties: [invoice.issuer, [invoice.billing_name, invoice.address, tax_id].join("\n")],
        head: ["Description", "Quantity", "Unit price", "Amount"].map(Into::into),
        rows: invoice.lines.into_iter().map(|it| [it.description, it.quantity, it.unit_price, it.amount]).collect(),
        totals,
    }
}
