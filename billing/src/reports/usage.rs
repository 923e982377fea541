use std::collections::{BTreeMap, HashMap};

use anser_base::{Code, Money, Month, Name, Result, Scoped, TenantId, Time};
use chrono::NaiveDate;
use sea_orm::{ColumnTrait, QueryFilter};

use super::sums::{self, By};
use crate::{
    Billing, Product, Quantity,
    book::Access,
    entity::period,
    pricing::{self, overlap},
};

#[derive(Debug, Clone, PartialEq)]
pub enum Group {
    Day,
    Endpoint,
    Key,
    Label(Name),
}

#[derive(Debug)]
pub struct Usage {
    pub from: Time,
    pub to: Time,
    /// Ungrouped, there is one for requests, and one for each other product that has counted something.
    pub lines: Vec<UsageLine>,
    /// Monthly fees and reserved QPS, which belong to no usage.
    pub fees: Money,
}

/// What it is not grouped by, or does not have, is absent.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageLine {
    pub day: Option<NaiveDate>,
    pub endpoint: Option<Name>,
    /// Or a user's address.
    pub key: Option<String>,
    pub labels: BTreeMap<Name, String>,
    pub product: Product,
    pub quantity: Quantity,
    pub amount: Money,
}

impl std::str::FromStr for Group {
    type Err = anser_base::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once(':').map_or((text, None), |(kind, name)| (kind, Some(name)));
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("day", None) => Ok(Self::Day),
            ("endpoint", None) => Ok(Self::Endpoint),
            ("key", None) => Ok(Self::Key),
            ("label", Some(name)) => name.trim().parse().map(Self::Label),
            _ => Err(Code::InvalidRequest
                .because(format!("cannot group by '{text:.60}': use day, endpoint, key or label:NAME"))),
        }
    }
}

impl UsageLine {
    fn empty(product: Product) -> Self {
        let (day, endpoint, key, labels, quantity, amount) = Default::default();
        Self { day, endpoint, key, labels, product, quantity, amount }
    }
}

impl Billing {
    /// Usage in the minutes that start at or after `from` and before `to`. Each defaults to the
    /// edge of the current calendar month in UTC.
    pub async fn usage(
        &self,
        tenant: TenantId,
        from: Option<Time>,
        to: Option<Time>,
        groups: &[Group],
    ) -> Result<Usage> {
        let this_month = Month::of(self.clock.now());
        let (from, to) = (from.unwrap_or(this_month.start()), to.unwrap_or(this_month.end()));
        if from >= to {
            return Err(Code::InvalidRequest.because(format!("'from' ({from}) must be before 'to' ({to})")));
        }
        let labels: Vec<_> =
            groups.iter().filter_map(|group| if let Group::Label(name) = group { Some(name) } else { None }).collect();
        let by_endpoint = groups.contains(&Group::Endpoint);
        let by = By {
            day: groups.contains(&Group::Day),
            source: by_endpoint || !labels.is_empty(),
            key: groups.contains(&Group::Key),
            billed_in: false,
        };
        let keys = if by.key { self.tenants.key_names(tenant).await? } else { HashMap::new() };

        let snapshot = self.database.snapshot().await?;
        let book = self.load_book(&snapshot, tenant, Access::Read).await?;
        let sources = if by.source { sums::sources(&snapshot, tenant).await? } else { HashMap::new() };
        let wanted = period::Column::Month.between(Month::of(from), Month::of(to));
        let stored = period::Entity::of(tenant).filter(wanted).all(&snapshot).await?;
        let periods: BTreeMap<_, _> =
            stored.iter().chain(book.rows.periods.values()).map(|it| (it.month, &it.tally)).collect();

        let (mut totals, mut fees) = (BTreeMap::<UsageLine, (Quantity, Money)>::new(), Money::ZERO);
        totals.extend(groups.is_empty().then(|| (UsageLine::empty(Product::REQUESTS), Default::default())));
        for (month, tally) in periods {
            let seconds = overlap(&month.seconds(), &(from.timestamp()..to.timestamp()));
            let lines = pricing::rate(month, &book.terms, tally, &overlap(&seconds, &(0..book.now.timestamp())));
            fees += lines.iter().filter(|line| line.item.product().is_none()).map(|line| line.amount).sum();
            for sum in sums::sums(&snapshot, tenant, seconds, by).await? {
                let source = sources.get(&sum.source);
                let label = |&name: &&Name| Some((name.clone(), source?.labels.0.get(name)?.clone()));
                let line = UsageLine {
                    day: by.day.then(|| sums::date(sum.day)),
                    endpoint: source.filter(|_| by_endpoint).map(|source| source.name.clone()),
                    key: keys.get(&sum.key).cloned(),
                    labels: labels.iter().filter_map(label).collect(),
                    ..UsageLine::empty(sum.product)
                };
                let (quantity, amount) = totals.entry(line).or_default();
                *quantity += Quantity::from_steps(sum.steps, sum.product.meter.steps_per_unit(month));
                *amount += sum.share_of(&lines, tally);
            }
            sums::check_size(totals.len())?;
        }
        let lines =
            totals.into_iter().map(|(line, (quantity, amount))| UsageLine { quantity, amount, ..line }).collect();
        Ok(Usage { from, to, lines, fees })
    }
}
