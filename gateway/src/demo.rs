//! `anser demo`: the whole product in one command, through the same API that users call.

use std::{io::Write, time::Instant};

use anser_base::{Code, Name};
use anser_billing::{Credit, CustomerUpdate, Meter, NewPlan, Payment, Price, Tariff};
use anser_client::{Client, LocalFile, types::Deployment};
use anser_tenants::{NewKey, Operator, Role, Secret};
use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::{
    port,
    server::{App, Server, StopSignals},
    settings::{DEFAULT_LISTEN, Settings},
};

const MODEL: &[u8] = include_bytes!("../demo/digits.onnx");
/// Each line is a label and 64 pixels.
const IMAGES: &str = include_str!("../demo/held_out.csv");
const TENANT: &str = "demo";
/// No mail can reach it, so nobody can ask for a new password.
const USER: &str = "demo@anser.invalid";
const ENDPOINT: &str = "digits";
const PRICE: &str = "0.0001";
const CREDIT: &str = "10.00";
const CLIENTS: usize = 32;
const PASSES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Stop after the bill, instead of serving on
    #[arg(long)]
    exit: bool,
    #[command(flatten)]
    pub settings: Settings,
}

/// Like `println!`, but a closed pipe is an error rather than a panic.
macro_rules! say {
    ($($format:tt)*) => { writeln!(std::io::stdout(), $($format)*)? };
}

pub async fn run(Args { exit, mut settings }: Args) -> Result<()> {
    settings.telemetry.log = settings.telemetry.log.min(tracing::Level::WARN.into());
    crate::telemetry::start_logging(&settings.telemetry);
    let scratch = tempfile::Builder::new().prefix("anser-demo-").tempdir()?;
    let temporary = settings.data_dir.is_none();
    if temporary {
        // A database named in the environment belongs with another folder.
        (settings.data_dir, settings.storage) = (Some(scratch.path().join("data")), Default::default());
    }
    let listener = match settings.listen {
        Some(address) => port::listen(address).with_context(|| format!("cannot listen on {address}"))?,
        None => port::listen(DEFAULT_LISTEN).or_else(|_| port::listen((DEFAULT_LISTEN.ip(), 0).into()))?,
    };
    let server = Server::start(&settings, listener).await?;
    let mut signals = StopSignals::catch()?;

    let tour = async {
        let fate = if temporary { ", which is removed at the end" } else { "" };
        say!("Anser is serving at {}, with its data in {}{fate}.\n", server.url, settings.data_dir().display());
        let model = LocalFile { name: "model.onnx".into(), path: scratch.path().join("digits.onnx") };
        std::fs::write(&model.path, MODEL)?;
        tour(&server, model).await?;
        if !exit {
            say!("\nThe operator's key is in {}. Press Ctrl-C to stop.", server.app.data_dir.operator_key().display());
            std::future::pending::<()>().await;
        }
        anyhow::Ok(())
    };
    let toured = tokio::select! {
        toured = tour => toured,
        () = signals.next() => Ok(()),
    };
    toured.and(server.stop(&mut signals).await)
}

async fn tour(server: &Server, model: LocalFile) -> Result<()> {
    let (key, currency) = (funded_tenant(&server.app).await?, server.app.billing.currency());
    say!("Tenant    {TENANT}, prepaid, given {CREDIT} {currency}; a request costs {PRICE}");

    let (client, started) = (Client::new(&server.url, key.expose())?, Instant::now());
    client.upload(ENDPOINT, &[model], drop).await?;
    client.deploy(ENDPOINT, &Deployment { model: Some(ENDPOINT.into()), ..Deployment::default() }).await?;
    say!("Endpoint  {ENDPOINT}, a classifier of handwritten digits, deployed in {} ms", started.elapsed().as_millis());

    let images = IMAGES.lines().map(Image::parse).collect::<Result<Vec<_>>>()?;
    let (requests, started) = (images.len() * PASSES, Instant::now());
    let calls = stream::iter(images.iter().cycle().take(requests)).map(|image| image.is_recognised(&client));
    let right = calls.buffer_unordered(CLIENTS).try_fold(0, async |right, hit| Ok(right + usize::from(hit))).await?;
    let (rate, runs) =
        (requests as f64 / started.elapsed().as_secs_f64(), client.endpoint(ENDPOINT).await?.metrics.runs);
    say!("Accuracy  {:.1}% on {} held-out images", 100.0 * right as f64 / requests as f64, images.len());
    say!("Rate      {rate:.0} requests/s from {CLIENTS} clients; {requests} requests were batched into {runs} runs");

    server.app.billing.settle().await?;
    for line in client.usage(&Default::default()).await?.items {
        say!("Bill      {} {} cost {} {currency}", line.quantity, line.meter, line.amount);
    }
    say!("Balance   {} {currency}", client.balance().await?.amount);

    let (image, url, key) = (images.first().context("the demo has no images")?, &server.url, key.expose());
    say!("\nAsk it about this {} yourself:\n", image.label);
    say!("  curl {url}/v2/models/{ENDPOINT}/infer -H 'Authorization: Bearer {key}' -d '{}'", image.request);
    say!("\nOr use the command line, as in `anser endpoints` and `anser usage`, after:\n");
    say!("  export ANSER_URL={url} ANSER_API_KEY={key}");
    if server.app.portal.is_present() {
        say!("\nOr open the portal, as the tenant's owner and as the operator. The link works once:\n");
        say!("  {}", entry_link(&server.app).await?);
    }
    Ok(())
}

async fn entry_link(app: &App) -> Result<String> {
    let operator = Operator::local();
    let tenant = app.tenants.tenant(&operator, &Name::fixed(TENANT)).await?.id;
    Ok(app.link("enter", &app.tenants.issue_entry(&operator, USER.parse()?, tenant).await?.token))
}

/// Creates the plan and the tenant unless an earlier demo in this folder did, and returns a new key.
async fn funded_tenant(App { tenants, billing, .. }: &App) -> Result<Secret> {
    let (operator, name) = (Operator::local(), Name::fixed(TENANT));
    let tariff = Tariff {
        payment: Payment::Prepaid,
        prices: vec![Price::flat(Meter::Requests, PRICE.parse()?)],
        ..Tariff::default()
    };
    match billing.create_plan(&operator, name.clone(), NewPlan { tariff, ..NewPlan::default() }).await {
        Err(error) if error.code != Code::AlreadyExists => return Err(error.into()),
        _ => {}
    }
    let on_plan = CustomerUpdate { plan: Some(name.clone()), ..CustomerUpdate::default() };
    let key = match billing.create_customer(&operator, name.clone(), on_plan, Ok).await {
        Err(error) if error.code == Code::AlreadyExists => {
            let key_name = format!("demo-{}", chrono::Utc::now().timestamp_millis()).parse()?;
            let key = NewKey { name: key_name, role: Role::Owner, scopes: None, expires_at: None };
            tenants.create_key_for(&operator, &name, key).await?.1
        }
        created => created?.1,
    };
    billing
        .add_credit(
            &operator,
            &name,
            Credit { amount: CREDIT.parse()?, note: "for the demo".into(), ..Credit::default() },
        )
        .await?;
    Ok(key)
}

struct Image {
    label: u8,
    request: String,
}

impl Image {
    fn parse(line: &str) -> Result<Self> {
        let numbers = line.split(',').map(str::parse).collect::<Result<Vec<u8>, _>>()?;
        let (&label, pixels) = numbers.split_first().context("an image is empty")?;
        let input = json!({"name": "pixels", "datatype": "FP32", "shape": [1, pixels.len()], "data": pixels});
        Ok(Self { label, request: json!({"inputs": [input], "outputs": [{"name": "digit"}]}).to_string() })
    }

    async fn is_recognised(&self, client: &Client) -> Result<bool> {
        let answer: Value = serde_json::from_slice(&client.infer(ENDPOINT, self.request.clone()).await?)?;
        Ok(answer["outputs"][0]["data"][0] == self.label)
    }
}
