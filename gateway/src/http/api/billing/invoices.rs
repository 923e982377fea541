use actix_web::{
    get, post,
    web::{Data, Path, Query, ReqData},
};
use anser_base::{Error, Money, Page, PageRequest, Result, TenantId};
use anser_billing::Issued;
use anser_client::types::{
    Closing, FileFormat, FileQuery, Invoice, InvoiceQuery, List, NewCreditNote, PageQuery, TraceRow,
};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{CSV, download, parsed, reference};
use crate::{
    http::{
        api::{NoFields, Reply, created, idempotency::Reference, list, ok, page},
        auth::{AsOperator, Can, SeeBill},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_invoices).service(get_invoice).service(download_invoice).service(trace_line);
    config.service(list_all_invoices).service(get_any_invoice).service(download_any_invoice).service(trace_any_line);
    config.service(issue_credit_note).service(close_months);
}

/// List the tenant's invoices and credit notes, newest first.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), responses((status = 200, body = List<Invoice>)))]
#[get("/invoices")]
async fn list_invoices(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.list_invoices(by.tenant(), &page(query.0)).await?, |it| {
        render::invoice(app.billing.currency(), it)
    })
}

/// Show an invoice or a credit note.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = Invoice)))]
#[get("/invoices/{number}")]
async fn get_invoice(by: Can<SeeBill>, app: Data<App>, number: Path<String>) -> Reply {
    ok(invoice(&app, by.tenant(), &number).await?)
}

/// Download it as PDF or CSV.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(FileQuery), responses((status = 200, content(("application/pdf"), ("text/csv")))))]
#[get("/invoices/{number}/file")]
async fn download_invoice(by: Can<SeeBill>, app: Data<App>, number: Path<String>, query: Query<FileQuery>) -> Reply {
    file(&app, by.tenant(), &number, query.format).await
}

/// List the days and the endpoints behind one line, on one page.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = List<TraceRow>)))]
#[get("/invoices/{number}/lines/{line}")]
async fn trace_line(by: Can<SeeBill>, app: Data<App>, path: Path<(String, usize)>) -> Reply {
    trace(&app, by.tenant(), path.into_inner()).await
}

/// List invoices and credit notes, newest first.
#[utoipa::path(params(InvoiceQuery), responses((status = 200, body = List<Invoice>)))]
#[get("/operator/invoices")]
async fn list_all_invoices(by: AsOperator, app: Data<App>, query: Query<InvoiceQuery>) -> Reply {
    let InvoiceQuery { tenant, month, cursor, limit } = query.0;
    let tenant = match parsed(tenant)? {
        Some(name) => Some(app.tenants.tenant(&by, &name).await?.id),
        None => None,
    };
    let invoices = app.billing.list_all_invoices(&by, tenant, parsed(month)?, &PageRequest { cursor, limit }).await?;
    list(invoices, |it| render::invoice(app.billing.currency(), it))
}

/// Show any tenant's invoice or credit note.
#[utoipa::path(responses((status = 200, body = Invoice)))]
#[get("/operator/invoices/{number}")]
async fn get_any_invoice(by: AsOperator, app: Data<App>, number: Path<String>) -> Reply {
    ok(invoice(&app, app.billing.tenant_of_invoice(&by, &number).await?, &number).await?)
}

/// Download it as PDF or CSV.
#[utoipa::path(params(FileQuery), responses((status = 200, content(("application/pdf"), ("text/csv")))))]
#[get("/operator/invoices/{number}/file")]
async fn download_any_invoice(by: AsOperator, app: Data<App>, number: Path<String>, query: Query<FileQuery>) -> Reply {
    file(&app, app.billing.tenant_of_invoice(&by, &number).await?, &number, query.format).await
}

/// List the days and the endpoints behind one line, on one page.
#[utoipa::path(responses((status = 200, body = List<TraceRow>)))]
#[get("/operator/invoices/{number}/lines/{line}")]
async fn trace_any_line(by: AsOperator, app: Data<App>, path: Path<(String, usize)>) -> Reply {
    trace(&app, app.billing.tenant_of_invoice(&by, &path.0).await?, path.into_inner()).await
}

/// Correct an invoice with a credit note.
#[utoipa::path(request_body = NewCreditNote, responses((status = 201, body = Invoice)))]
#[post("/operator/invoices/{number}/credit-notes")]
async fn issue_credit_note(
    by: AsOperator,
    app: Data<App>,
    number: Path<String>,
    body: Json<NewCreditNote>,
    call: Option<ReqData<Reference>>,
) -> Reply {
    let NewCreditNote { amount, reason } = body.0;
    let invoice = app.billing.issue_credit_note(&by, &number, parsed(amount)?, reason, reference(call)).await?;
    created(render::invoice(app.billing.currency(), Issued { invoice, unpaid: Money::ZERO }))
}

/// Issue the invoices that are due now, as the server does by itself every few minutes.
#[utoipa::path(responses((status = 200, body = Closing)))]
#[post("/operator/billing/close")]
async fn close_months(_: AsOperator, app: Data<App>, _: Json<NoFields>) -> Reply {
    let invoices_issued = app.billing.close_months().await?;
    // So that each tenant's standing is up to date too.
    app.billing.review().await?;
    ok(Closing { invoices_issued })
}

async fn invoice(app: &App, tenant: TenantId, number: &str) -> Result<Invoice> {
    Ok(render::invoice(app.billing.currency(), app.billing.invoice(tenant, number).await?))
}

async fn file(app: &Data<App>, tenant: TenantId, number: &str, format: Option<FileFormat>) -> Reply {
    let (invoice, app) = (invoice(app, tenant, number).await?, app.clone().into_inner());
    let number = invoice.number.clone();
    if format == Some(FileFormat::Csv) {
        return download(&format!("{number}.csv"), CSV, render::invoice_csv(&invoice)?);
    }
    let pdf = tokio::task::spawn_blocking(move || app.typesetter.render(&render::invoice_sheet(invoice))).await;
    download(&format!("{number}.pdf"), "application/pdf", pdf.map_err(Error::internal)?.map_err(Error::internal)?)
}

async fn trace(app: &App, tenant: TenantId, (number, line): (String, usize)) -> Reply {
    list(Page { items: app.billing.trace(tenant, &number, line).await?, next: None }, render::trace_row)
}
