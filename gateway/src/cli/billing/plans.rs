use anser_client::{
    Client,
    types::{NewPlan, NewPrice, NewQpsPrice, NewTier, Payment, Plan, Price, QpsForm, QpsPrice, Tier},
};
use anyhow::{Context, Result};

use super::{ForMeter, for_meter, is_operator, product};
use crate::cli::{
    output::{self, Output},
    tenants::LimitArgs,
};

const HEAD: [&str; 4] = ["NAME", "VERSION", "PAYMENT", "PRICES"];

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the plans
    List,
    /// Show a plan, as the operator
    Show { name: String },
    /// Create a plan, as the operator
    Create(Terms),
    /// Replace the whole of a plan with a new version, which holds for its tenants from now on
    Revise(Terms),
    /// List a plan's versions, newest first
    Versions { name: String },
}

#[derive(clap::Args)]
pub struct Terms {
    name: String,
    /// prepaid or postpaid
    #[arg(long, value_parser = crate::cli::word::<Payment>)]
    payment: Payment,
    #[arg(long, value_name = "AMOUNT")]
    monthly_fee: Option<String>,
    /// Such as requests=0.01 or gpu_hours:h100=2.50. A meter with no price is free
    #[arg(long, value_name = "METER=PRICE", value_parser = for_meter)]
    price: Vec<ForMeter>,
    /// Each unit at its own tier's price, such as requests=1000:0.01,5000:0.008,0.005
    #[arg(long, value_name = "METER=TIERS", value_parser = for_meter)]
    graduated: Vec<ForMeter>,
    /// Every unit at the price of the tier that the month reaches, written in the same way
    #[arg(long, value_name = "METER=TIERS", value_parser = for_meter)]
    volume: Vec<ForMeter>,
    /// Units of a priced meter that are free each month, such as requests=10000
    #[arg(long, value_name = "METER=UNITS", value_parser = for_meter)]
    free: Vec<ForMeter>,
    /// QPS that are paid for by the hour
    #[arg(long, value_name = "QPS", group = "qps", requires_all = ["qps_hourly", "qps_excess"])]
    reserved_qps: Option<u32>,
    /// The price of each of them for an hour
    #[arg(long, value_name = "PRICE", requires = "reserved_qps")]
    qps_hourly: Option<String>,
    /// The price of each request of a minute beyond them
    #[arg(long, value_name = "PRICE", requires = "reserved_qps")]
    qps_excess: Option<String>,
    /// The price of each QPS of each day's busiest minute
    #[arg(long, value_name = "PRICE", group = "qps")]
    daily_peak: Option<String>,
    /// The price of each QPS of the month's 95th percentile
    #[arg(long, value_name = "PRICE", group = "qps")]
    percentile: Option<String>,
    /// Off the prices of a preemptible job's time
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    preemptible_discount: u8,
    #[command(flatten)]
    limits: LimitArgs,
    /// Hide it from all tenants but its own
    #[arg(long)]
    private: bool,
}

impl Terms {
    fn into_plan(self) -> Result<NewPlan> {
        let of =
            |it: &ForMeter| NewPrice { meter: it.meter.clone(), gpu_type: it.gpu_type.clone(), ..NewPrice::default() };
        let mut prices: Vec<_> =
            self.price.iter().map(|it| NewPrice { unit_price: Some(it.value.clone()), ..of(it) }).collect();
        for it in &self.graduated {
            prices.push(NewPrice { graduated: Some(tiers(&it.value)?), ..of(it) });
        }
        for it in &self.volume {
            prices.push(NewPrice { volume: Some(tiers(&it.value)?), ..of(it) });
        }
        for ForMeter { meter, gpu_type, value } in &self.free {
            let price = prices.iter_mut().find(|price| (&price.meter, &price.gpu_type) == (meter, gpu_type));
            let price = price
                .with_context(|| format!("{} has no price, so all of it is free", product(meter, gpu_type.as_ref())))?;
            price.free = Some(value.parse().context("--free takes a whole number of units")?);
        }
        let forms = [
            (QpsForm::Reserved, self.qps_hourly),
            (QpsForm::DailyPeak, self.daily_peak),
            (QpsForm::Percentile, self.percentile),
        ];
        let form = forms.into_iter().find_map(|(form, price)| Some((form, price?)));
        let qps = form.map(|(form, unit_price)| NewQpsPrice {
            form,
            unit_price,
            reserved: self.reserved_qps,
            excess_price: self.qps_excess,
        });
        let Self { name, payment, monthly_fee, preemptible_discount: preemptible_discount_percent, private, .. } = self;
        Ok(NewPlan {
            name,
            payment,
            monthly_fee,
            prices,
            qps,
            preemptible_discount_percent,
            limits: self.limits.update(),
            private,
        })
    }
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let plan = match self {
            Self::List if is_operator(client).await? => return out.list(client.plans().await?, HEAD, row),
            Self::List => return out.list(client.offered_plans().await?, HEAD, row),
            Self::Versions { name } => return out.list(client.plan_versions(&name).await?, HEAD, row),
            Self::Show { name } => client.plan(&name).await?,
            Self::Create(terms) => client.create_plan(&terms.into_plan()?).await?,
            Self::Revise(terms) => client.revise_plan(&terms.into_plan()?).await?,
        };
        out.show(&plan, |plan| output::table(HEAD, [row(plan)]))
    }
}

fn tiers(text: &str) -> Result<Vec<NewTier>> {
    let tier = |text: &str| {
        let (end, price) = text.split_once(':').map_or((None, text), |(end, price)| (Some(end), price));
        let up_to =
            end.map(|end| end.trim().parse()).transpose().context("write tiers as END:PRICE,END:PRICE,PRICE")?;
        Ok(NewTier { from: None, up_to, unit_price: price.trim().into() })
    };
    text.split(',').map(tier).collect()
}

fn row(plan: &Plan) -> [String; 4] {
    let fee = (plan.monthly_fee != "0.00").then(|| format!("{} a month", plan.monthly_fee));
    let prices: Vec<_> = fee
        .into_iter()
        .chain(plan.qps.iter().map(describe_qps))
        .chain(plan.prices.iter().map(describe_price))
        .chain(
            (plan.preemptible_discount_percent > 0)
                .then(|| format!("{}% off for preemptible jobs", plan.preemptible_discount_percent)),
        )
        .collect();
    let payment = output::word(plan.payment) + if plan.private { ", private" } else { "" };
    [plan.name.clone(), plan.version.to_string(), payment, prices.join("\n")]
}

fn describe_qps(QpsPrice { form, unit_price, reserved, excess_price }: &QpsPrice) -> String {
    match form {
        QpsForm::Reserved => {
            let (qps, excess) = (reserved.unwrap_or(0), excess_price.as_deref().unwrap_or_default());
            format!("{qps} QPS reserved at {unit_price} an hour each, and {excess} a request above")
        }
        QpsForm::DailyPeak => format!("{unit_price} for each QPS of each day's peak"),
        QpsForm::Percentile => format!("{unit_price} for each QPS of the 95th percentile"),
    }
}

fn describe_price(price: &Price) -> String {
    let tier = |it: &Tier| it.up_to.map_or_else(|| it.unit_price.clone(), |end| format!("{end}:{}", it.unit_price));
    let listed = |kind, tiers: &Option<Vec<Tier>>| {
        Some(format!("{} {kind}", tiers.as_ref()?.iter().map(tier).collect::<Vec<_>>().join(",")))
    };
    let rates =
        price.unit_price.clone().or(listed("graduated", &price.graduated)).or(listed("by volume", &price.volume));
    let free = price.free.map(|units| format!(", after {units} free")).unwrap_or_default();
    format!("{}={}{free}", product(&price.meter, price.gpu_type.as_ref()), rates.unwrap_or_default())
}
