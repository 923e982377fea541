use actix_web::{
    get, post, put,
    web::{Data, Path, Query},
};
use anser_base::{Code, Result, TenantId};
use anser_billing::{self as billing, Meter, Product, Qps, Spell, Tariff, Tier, Tiering};
use anser_client::types::{
    self, Consumption, Estimate, List, Load, NewPlan, NewPrice, NewQpsPrice, NewTier, PageQuery, Plan, QpsForm,
};
use anser_tenants::Limits;
use utoipa_actix_web::service_config::ServiceConfig;

use super::parsed;
use crate::{
    http::{
        api::{Reply, created, list, ok, operator::apply, page},
        auth::{AsOperator, Can, Read, SeeBill},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_prices).service(list_offered_plans).service(estimate_cost).service(estimate_cost_for_all_plans);
    config.service(list_plans).service(create_plan).service(get_plan).service(revise_plan).service(list_plan_versions);
}

/// Show the tenant's own plan, so that whoever can start something can see its price.
#[utoipa::path(tag = "billing", security(("tenant" = ["read"])), responses((status = 200, body = Plan)))]
#[get("/prices")]
async fn get_prices(by: Can<Read>, app: Data<App>) -> Reply {
    ok(render::plan(app.billing.plan_of(by.tenant()).await?))
}

/// List the tenant's own plan, and those that are not private.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), responses((status = 200, body = List<Plan>)))]
#[get("/plans")]
async fn list_offered_plans(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.list_plans(Some(by.tenant()), &page(query.0)).await?, render::plan)
}

/// Price a load, or one of the tenant's months, under each of those plans.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), request_body = Load, responses((status = 200, body = List<Estimate>)))]
#[post("/estimates")]
async fn estimate_cost(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>, body: Json<Load>) -> Reply {
    if body.0.tenant.is_some() {
        return Err(Code::InvalidRequest.because("only the operator can name a tenant").into());
    }
    let (load, _turn) = (load(body.0, Some(by.tenant()))?, by.turn_to_read().await?);
    list(app.billing.estimate(Some(by.tenant()), load, &page(query.0)).await?, |it| {
        render::estimate(app.billing.currency(), it)
    })
}

/// Price a load, or one of a tenant's months, under every plan.
#[utoipa::path(params(PageQuery), request_body = Load, responses((status = 200, body = List<Estimate>)))]
#[post("/operator/estimates")]
async fn estimate_cost_for_all_plans(
    by: AsOperator,
    app: Data<App>,
    query: Query<PageQuery>,
    body: Json<Load>,
) -> Reply {
    let tenant = match &body.0.tenant {
        Some(name) => Some(app.tenants.tenant(&by, &name.parse()?).await?.id),
        None => None,
    };
    list(app.billing.estimate(None, load(body.0, tenant)?, &page(query.0)).await?, |it| {
        render::estimate(app.billing.currency(), it)
    })
}

/// List the plans.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Plan>)))]
#[get("/operator/plans")]
async fn list_plans(_: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.list_plans(None, &page(query.0)).await?, render::plan)
}

/// Create a plan.
#[utoipa::path(request_body = NewPlan, responses((status = 201, body = Plan)))]
#[post("/operator/plans")]
async fn create_plan(by: AsOperator, app: Data<App>, body: Json<NewPlan>) -> Reply {
    created(render::plan(app.billing.create_plan(&by, body.0.name.parse()?, plan(body.0)?).await?))
}

/// Show a plan.
#[utoipa::path(responses((status = 200, body = Plan)))]
#[get("/operator/plans/{name}")]
async fn get_plan(by: AsOperator, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::plan(app.billing.plan(&by, &name.parse()?).await?))
}

/// Replace a plan with a new version, which holds for its tenants from now on.
#[utoipa::path(request_body = NewPlan, responses((status = 200, body = Plan)))]
#[put("/operator/plans/{name}")]
async fn revise_plan(by: AsOperator, app: Data<App>, name: Path<String>, body: Json<NewPlan>) -> Reply {
    if !body.0.name.is_empty() && body.0.name != *name {
        return Err(Code::InvalidRequest.because("a plan cannot be renamed").into());
    }
    let (name, plan) = (name.parse()?, plan(body.0)?);
    if app.accounts.open_plan() == Some(&name) && plan.tariff.payment != billing::Payment::Prepaid {
        return Err(Code::InUse
            .because("anyone can sign up to this plan, so it must stay prepaid")
            .at("payment")
            .into());
    }
    ok(render::plan(app.billing.revise_plan(&by, &name, plan).await?))
}

/// List a plan's versions, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Plan>)))]
#[get("/operator/plans/{name}/versions")]
async fn list_plan_versions(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    list(app.billing.plan_versions(&by, &name.parse()?, &page(query.0)).await?, render::plan)
}

fn plan(
    NewPlan { payment, monthly_fee, prices, qps, preemptible_discount_percent, limits, private, .. }: NewPlan,
) -> Result<billing::NewPlan> {
    let tariff = Tariff {
        payment: match payment {
            types::Payment::Prepaid => billing::Payment::Prepaid,
            types::Payment::Postpaid => billing::Payment::Postpaid,
        },
        monthly_fee: parsed(monthly_fee)?.unwrap_or_default(),
        prices: prices.into_iter().map(price).collect::<Result<_>>()?,
        qps: qps.map(qps_price).transpose()?,
        preemptible_discount_percent,
    };
    Ok(billing::NewPlan { tariff, limits: apply(&limits, Limits::default())?, is_private: private })
}

fn price(NewPrice { meter, gpu_type, free, unit_price, graduated, volume }: NewPrice) -> Result<billing::Price> {
    let (product, refuse) =
        (Product::new(Meter::named(&meter)?, gpu_type.as_deref())?, |why| Code::InvalidRequest.because(why));
    let (tiering, tiers) = match (unit_price, graduated, volume) {
        (Some(unit_price), None, None) => (Tiering::Graduated, vec![NewTier { unit_price, ..NewTier::default() }]),
        (None, Some(tiers), None) => (Tiering::Graduated, tiers),
        (None, None, Some(tiers)) => (Tiering::Volume, tiers),
        _ => return Err(refuse(format!("the price of {product} needs one of unit_price, graduated and volume"))),
    };
    let ends = [Some(0)].into_iter().chain(tiers.iter().map(|tier| tier.up_to));
    for (start, end) in tiers.iter().zip(ends).filter_map(|(tier, end)| tier.from.zip(end)) {
        if start < end || start - end > 1 {
            let fault = if start < end { "overlap" } else { "leave a gap" };
            return Err(refuse(format!(
                "the tiers of {product} {fault} between {} and {}",
                start.min(end),
                start.max(end)
            )));
        }
    }
    let tier = |tier: NewTier| Ok(Tier { up_to: tier.up_to, unit_price: tier.unit_price.parse()? });
    Ok(billing::Price {
        product,
        free: free.unwrap_or(0),
        tiering,
        tiers: tiers.into_iter().map(tier).collect::<Result<_>>()?,
    })
}

fn qps_price(NewQpsPrice { form, unit_price, reserved, excess_price }: NewQpsPrice) -> Result<Qps> {
    match (form, unit_price.parse()?, reserved, parsed(excess_price)?) {
        (QpsForm::Reserved, hourly_price, Some(qps), Some(excess_price)) => {
            Ok(Qps::Reserved { qps, hourly_price, excess_price })
        }
        (QpsForm::DailyPeak, unit_price, None, None) => Ok(Qps::DailyPeak { unit_price }),
        (QpsForm::Percentile, unit_price, None, None) => Ok(Qps::Percentile { unit_price }),
        _ => {
            Err(Code::InvalidRequest
                .because("the form 'reserved', and no other, has both 'reserved' and 'excess_price'"))
        }
    }
}

fn load(Load { qps, usage, month, .. }: Load, tenant: Option<TenantId>) -> Result<billing::Load> {
    let refuse = |why| Code::InvalidRequest.because(why);
    if qps.is_empty() && usage.is_empty() {
        let tenant = tenant.ok_or_else(|| refuse("describe a load, or name the tenant whose month to price"))?;
        return Ok(billing::Load::Past { tenant, month: parsed(month)? });
    }
    if month.is_some() {
        return Err(refuse("give a load or a month, not both"));
    }
    let used =
        |it: Consumption| Ok((Product::new(Meter::named(&it.meter)?, it.gpu_type.as_deref())?, it.quantity.parse()?));
    let spells = qps.iter().map(|rate| Spell { qps: rate.qps, minutes: rate.minutes_per_day }).collect();
    Ok(billing::Load::Described { spells, usage: usage.into_iter().map(used).collect::<Result<_>>()? })
}
