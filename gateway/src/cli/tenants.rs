use anser_client::{
    Client,
    types::{LimitsUpdate, NewCredit, NewTenant, Role, Standing, Tenant, TenantAccountUpdate, TenantUpdate, Time},
};
use anyhow::Result;
use bytesize::ByteSize;
use chrono::{TimeDelta, Utc};

use super::{
    access::{KeyArgs, show_new_key},
    billing::{self, account::Addressee},
    output::{self, Output},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tenants
    List,
    /// Show a tenant's plan, balance and limits
    Show { name: String },
    /// Create a tenant, and print its first key
    Create(Terms),
    /// Change a tenant's plan, limits, cap or tax
    Update(Terms),
    /// Refuse a tenant everything but its bill. Nothing is deleted
    Suspend { name: String },
    /// End a suspension
    Resume { name: String },
    /// Save all that a tenant has
    Export {
        name: String,
        #[command(flatten)]
        args: super::export::Args,
    },
    /// Delete a suspended tenant for good, but for its financial records
    Delete { name: String },
    /// Add to a tenant's balance
    Credit {
        name: String,
        /// Such as 10.00
        amount: String,
        /// Shown in the tenant's ledger
        #[arg(long)]
        note: Option<String>,
        /// Makes it promotional: spent first, and taken back on this day or after this time, such as 90d
        #[arg(long, value_name = "WHEN", value_parser = expiry)]
        expires: Option<Time>,
    },
    /// Create a key for a tenant that has lost its own; by default an owner's
    Key {
        name: String,
        #[command(flatten)]
        key: KeyArgs,
    },
}

#[derive(clap::Args)]
pub struct Terms {
    name: String,
    /// For a new tenant, the default is standard
    #[arg(long)]
    plan: Option<String>,
    /// The most that a month may cost, which the tenant cannot raise, or none
    #[arg(long, value_name = "AMOUNT")]
    cap: Option<String>,
    /// The tax on its invoices
    #[arg(long, value_name = "PERCENT")]
    tax: Option<String>,
    #[command(flatten)]
    addressee: Addressee,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(clap::Args)]
pub struct LimitArgs {
    /// Inference requests per second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// How many may come at once after a quiet spell [default: the rate]
    #[arg(long, value_name = "N")]
    burst: Option<u32>,
    /// Lift the rate limit
    #[arg(long, conflicts_with_all = ["rate", "burst"])]
    no_rate_limit: bool,
    /// Tokens of chat and completions, in and out, or none
    #[arg(long, value_name = "N", value_parser = limit::<u32>)]
    tokens_per_minute: Option<Limit<u32>>,
    /// Inference requests that may wait or run at once
    #[arg(long, value_name = "N")]
    max_concurrent_requests: Option<u32>,
    #[arg(long, value_name = "N")]
    max_endpoints: Option<u32>,
    #[arg(long, value_name = "N")]
    max_keys: Option<u32>,
    #[arg(long, value_name = "N")]
    max_model_versions: Option<u32>,
    /// For all its models and indexes, such as 100GiB
    #[arg(long, value_name = "SIZE")]
    max_storage: Option<ByteSize>,
    /// Cores that its jobs and workspaces may hold at once, or none
    #[arg(long, value_name = "CORES", value_parser = limit::<f64>)]
    max_cpu: Option<Limit<f64>>,
    /// The same for memory
    #[arg(long, value_name = "SIZE", value_parser = limit::<ByteSize>)]
    max_memory: Option<Limit<ByteSize>>,
    /// The same for GPUs, with those of its endpoints
    #[arg(long, value_name = "GPUS", value_parser = limit::<f64>)]
    max_gpu: Option<Limit<f64>>,
    /// Jobs and workspaces that have not ended
    #[arg(long, value_name = "N")]
    max_workloads: Option<u32>,
    /// For its volumes, home folders, environments, and jobs' folders and outputs
    #[arg(long, value_name = "SIZE")]
    max_disk: Option<ByteSize>,
}

#[derive(Clone, Copy)]
struct Limit<T>(Option<T>);

fn limit<T: std::str::FromStr<Err: ToString>>(text: &str) -> Result<Limit<T>, String> {
    billing::or_none(text.into())
        .map(|text| text.parse())
        .transpose()
        .map(Limit)
        .map_err(|error: T::Err| error.to_string())
}

impl Terms {
    fn account(&self) -> TenantAccountUpdate {
        TenantAccountUpdate {
            operator_cap: self.cap.clone().map(billing::or_none),
            billing_name: self.addressee.billing_name.clone(),
            address: self.addressee.address(),
            tax_id: self.addressee.tax_id.clone(),
            tax_percent: self.tax.clone(),
        }
    }
}

impl LimitArgs {
    pub fn update(&self) -> LimitsUpdate {
        LimitsUpdate {
            requests_per_second: if self.no_rate_limit { Some(None) } else { self.rate.map(Some) },
            burst: self.burst,
            tokens_per_minute: self.tokens_per_minute.map(|limit| limit.0),
            concurrent_requests: self.max_concurrent_requests,
            endpoints: self.max_endpoints,
            keys: self.max_keys,
            model_versions: self.max_model_versions,
            storage_bytes: self.max_storage.map(|size| size.as_u64()),
            cpu: self.max_cpu.map(|limit| limit.0),
            memory_bytes: self.max_memory.map(|limit| limit.0.map(|size| size.as_u64())),
            gpu: self.max_gpu.map(|limit| limit.0),
            workloads: self.max_workloads,
            disk_bytes: self.max_disk.map(|size| size.as_u64()),
        }
    }
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let update = async |name: &str, update| out.show(&client.update_tenant(name, &update).await?, describe);
        match self {
            Self::List => out.list(client.tenants().await?, ["NAME", "PLAN", "BALANCE", "STATE"], |it| {
                [it.name.clone(), it.plan.clone(), it.balance.clone(), state(it)]
            }),
            Self::Show { name } => out.show(&client.tenant(&name).await?, describe),
            Self::Create(terms) => {
                let tenant = NewTenant {
                    limits: terms.limits.update(),
                    account: terms.account(),
                    name: terms.name,
                    plan: terms.plan,
                };
                out.show(&client.create_tenant(&tenant).await?, |created| {
                    let Tenant { name, plan, .. } = &created.tenant;
                    eprintln!("Created the tenant {name}, on the plan {plan}. Its key is shown only this once.");
                    created.api_key.clone()
                })
            }
            Self::Update(terms) => {
                update(
                    &terms.name.clone(),
                    TenantUpdate {
                        suspended: None,
                        limits: terms.limits.update(),
                        account: terms.account(),
                        plan: terms.plan,
                    },
                )
                .await
            }
            Self::Suspend { name } => update(&name, TenantUpdate { suspended: Some(true), ..Default::default() }).await,
            Self::Resume { name } => update(&name, TenantUpdate { suspended: Some(false), ..Default::default() }).await,
            Self::Export { name, args } => args.run(client, Some(&name), out).await,
            Self::Delete { name } => {
                client.delete_tenant(&name).await?;
                out.done(format!("Deleted the tenant {name}. Its invoices, payments and ledger are kept."))
            }
            Self::Credit { name, amount, note, expires } => {
                let transfer = client.add_credit(&name, &NewCredit { amount, note, expires_at: expires }).await?;
                out.show(&transfer, |transfer| format!("Added {} to the balance of {name}.", transfer.amount))
            }
            Self::Key { name, key } => {
                show_new_key(&client.create_tenant_key(&name, &key.into_key(Role::Owner)?).await?, out)
            }
        }
    }
}

fn state(tenant: &Tenant) -> String {
    match tenant.account.standing {
        _ if tenant.deleted_at.is_some() => "deleted",
        _ if tenant.suspended => "suspended",
        Standing::Good => "active",
        Standing::PastDue => "past due",
        Standing::Suspended => "suspended until it pays",
    }
    .into()
}

fn expiry(text: &str) -> Result<Time, &'static str> {
    let from_now = humantime::parse_duration(text)
        .ok()
        .and_then(|time| Utc::now().checked_add_signed(TimeDelta::from_std(time).ok()?));
    from_now.map_or_else(|| billing::time(text), Ok)
}

fn describe(tenant: &Tenant) -> String {
    let limits = &tenant.limits;
    let rate = limits.requests_per_second.zip(limits.burst);
    let head = [("Name", tenant.name.clone()), ("State", state(tenant))];
    output::fields(head.into_iter().chain(billing::account::fields(&tenant.account)).chain([
        (
            "Rate limit",
            rate.map_or_else(|| "none".into(), |(rate, burst)| format!("{rate} a second, in bursts of {burst}")),
        ),
        ("Tokens per minute", limits.tokens_per_minute.map_or_else(|| "no limit".into(), |most| most.to_string())),
        ("Concurrent requests", limits.concurrent_requests.to_string()),
        ("Endpoints", limits.endpoints.to_string()),
        ("Keys", limits.keys.to_string()),
        ("Model versions", limits.model_versions.to_string()),
        ("Storage", output::size(limits.storage_bytes)),
        ("Cores", limits.cpu.map_or_else(|| "no limit".into(), |cores| cores.to_string())),
        ("Memory", limits.memory_bytes.map_or_else(|| "no limit".into(), output::size)),
        ("GPUs", limits.gpu.map_or_else(|| "no limit".into(), |gpus| gpus.to_string())),
        ("Workloads", limits.workloads.to_string()),
        ("Disk", output::size(limits.disk_bytes)),
    ]))
}
