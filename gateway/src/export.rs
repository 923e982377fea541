//! All that a tenant has, as one zip archive that is written while it is sent. The records are as the API shows them.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufWriter, Read, Write},
    sync::Arc,
    time::Duration,
};

use anser_base::{Clock, Code, Error, Month, Page, PageRequest, Result, TenantId};
use anser_billing::Group;
use anser_provisioner::Kind;
use anser_tenants::{Actor, Tenant};
use bytes::Bytes;
use futures_util::{Stream, stream};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{runtime::Handle, sync::mpsc};
use tokio_util::io::{StreamReader, SyncIoBridge};
use zip::{
    CompressionMethod, ZipWriter,
    write::{SimpleFileOptions, StreamWriter},
};

use crate::{http::render, server::App};

/// Each holds a thread.
const MOST_AT_ONCE: usize = 16;
const CHUNK_BYTES: usize = 256 << 10;

/// The tenants whose exports are under way.
#[derive(Default)]
pub struct Exports(Mutex<HashSet<TenantId>>);

impl Exports {
    /// The archive would silently lack what a deletion has taken.
    pub fn check_none_of(&self, tenant: TenantId) -> Result<()> {
        let under_way = Code::InUse.because("an export of this tenant is under way");
        if self.0.lock().contains(&tenant) { Err(under_way) } else { Ok(()) }
    }
}

struct Turn(Arc<App>, TenantId);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.exports.0.lock().remove(&self.1);
    }
}

/// The stream ends with an error unless the archive is whole.
pub async fn start(
    app: Arc<App>,
    by: Actor,
    id: TenantId,
    with_volumes: bool,
) -> Result<impl Stream<Item = io::Result<Bytes>>> {
    let turn = {
        let mut under_way = app.exports.0.lock();
        if under_way.len() >= MOST_AT_ONCE || !under_way.insert(id) {
            let busy = format!("a tenant can have one export under way, and the server {MOST_AT_ONCE}");
            return Err(Code::RateLimited.because(busy).retry_after(Duration::from_secs(10)));
        }
        Turn(Arc::clone(&app), id)
    };
    let (tenant, (sender, mut chunks)) = (app.tenants.note_export(by, id).await?, mpsc::channel(4));
    tokio::task::spawn_blocking(move || {
        let zip = ZipWriter::new_stream(BufWriter::with_capacity(CHUNK_BYTES, Outlet(Some(sender.clone()))));
        let (mut export, name) = (Export { app: &app, id, zip, runtime: Handle::current() }, tenant.name.clone());
        if let Err(error) = export.write(tenant, with_volumes) {
            // Before the archive is dropped, which would give it an ending.
            if sender.blocking_send(Err(io::Error::other("the export failed"))).is_ok() {
                tracing::error!("the export of the tenant {name} failed: {error:#}");
            }
        }
        // Whoever has seen the end can ask again at once.
        drop((export, turn, sender));
    });
    Ok(stream::poll_fn(move |context| chunks.poll_recv(context)))
}

/// It fails once when the reader has gone, and is then silent, as the zip library prints what fails in its `drop`.
struct Outlet(Option<mpsc::Sender<io::Result<Bytes>>>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let gone = self.0.take_if(|sender| sender.blocking_send(Ok(Bytes::copy_from_slice(bytes))).is_err());
        gone.map_or(Ok(bytes.len()), |_| Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Export<'a> {
    app: &'a App,
    id: TenantId,
    zip: ZipWriter<StreamWriter<BufWriter<Outlet>>>,
    runtime: Handle,
}

impl Export<'_> {
    fn write(&mut self, tenant: Tenant, with_volumes: bool) -> anyhow::Result<()> {
        let (App { tenants, provisioner, .. }, id) = (self.app, self.id);
        self.add_list("members", async |page| tenants.list_members(id, page).await, render::member)?;
        self.add_list("keys", async |page| tenants.list_keys(id, page).await, render::key)?;
        self.add_records("audit", async |page| tenants.audit_log(id, page).await, render::audit_event, drop)?;
        self.add_list("secrets", async |page| provisioner.list_secrets(id, page).await, render::secret)?;
        self.add_books(tenant)?;
        self.add_models()?;
        self.add_indexes()?;
        self.add_workloads()?;
        let volumes =
            self.add_list("volumes", async |page| provisioner.list_volumes(id, page).await, render::volume)?;
        for name in volumes.iter().map(|volume| &volume.name).filter(|_| with_volumes) {
            let files = self.runtime.block_on(provisioner.get_files(id, &name.parse()?, String::new()));
            // Whatever the cause, an archive without it must not pass for whole.
            let files = files.map_err(|error| anyhow::anyhow!("the volume {name}: {error}"))?;
            self.add_found(format!("volumes/{name}.tar"), Ok(reader(files)))?;
        }
        Ok(())
    }

    fn add_books(&mut self, tenant: Tenant) -> anyhow::Result<()> {
        const GROUPS: [Group; 2] = [Group::Day, Group::Endpoint];
        let (billing, id) = (&self.app.billing, self.id);
        let (currency, first_month) = (billing.currency(), Month::of(tenant.created_at));
        let customer = anser_billing::Customer { tenant, account: self.runtime.block_on(billing.account(id))? };
        self.add_text("tenant.json", &serde_json::to_vec_pretty(&render::tenant(currency, customer))?)?;
        self.add_records("ledger", async |page| billing.ledger(id, page).await, render::transfer, drop)?;
        self.add_list(
            "payments",
            async |page| billing.list_payments(id, page).await,
            |it| render::payment_record(currency, it),
        )?;
        let invoices = self.add_list(
            "invoices",
            async |page| billing.list_invoices(id, page).await,
            |it| render::invoice(currency, it),
        )?;
        for invoice in invoices {
            let name = format!("invoices/{}.pdf", invoice.number);
            self.add_text(
                &name,
                &self.app.typesetter.render(&render::invoice_sheet(invoice)).map_err(Error::internal)?,
            )?;
        }
        for month in first_month.through(Month::of(Clock::System.now())) {
            let usage = self.runtime.block_on(billing.usage(id, Some(month.start()), Some(month.end()), &GROUPS))?;
            self.add_text(
                &format!("usage/{month}.csv"),
                &render::usage_csv(&render::usage(currency, usage), &GROUPS)?,
            )?;
        }
        Ok(())
    }

    fn add_models(&mut self) -> anyhow::Result<()> {
        let (serving, id) = (&self.app.serving, self.id);
        self.add_list("endpoints", async |page| serving.list_endpoints(id, page).await, render::endpoint)?;
        for model in self.add_list("models", async |page| serving.list_models(id, page).await, render::model)? {
            let name = model.name.parse()?;
            let list = async |page: &PageRequest| serving.list_versions(id, &name, page).await;
            for version in self.add_list(&format!("models/{name}/versions"), list, render::version)? {
                let Some(places) = found(self.runtime.block_on(serving.files_of(id, &name, version.version)))? else {
                    continue;
                };
                for (file, place) in version.files.iter().zip(places) {
                    self.add_found(format!("models/{name}/{}/{}", version.version, file.path), Ok(File::open(place)?))?;
                }
            }
        }
        Ok(())
    }

    fn add_indexes(&mut self) -> anyhow::Result<()> {
        let (serving, id) = (&self.app.serving, self.id);
        for index in self.add_list("indexes", async |page| serving.list_indexes(id, page).await, render::index)? {
            let name = index.name.parse()?;
            let vectors = async |page: &PageRequest| serving.list_vectors(id, &name, page).await;
            self.add_records(&format!("indexes/{name}/vectors"), vectors, |it| render::vector(it, false), drop)?;
        }
        Ok(())
    }

    fn add_workloads(&mut self) -> anyhow::Result<()> {
        let (provisioner, id) = (&self.app.provisioner, self.id);
        self.add_list("environments", async |page| provisioner.list_environments(id, page).await, render::environment)?;
        let currency = self.app.billing.currency();
        for sweep in self.add_list(
            "sweeps",
            async |page| provisioner.list_sweeps(id, page).await,
            |it| render::sweep(currency, it),
        )? {
            let name = sweep.name.parse()?;
            let trials = async |page: &PageRequest| provisioner.list_trials(id, &name, page).await;
            self.add_list(&format!("sweeps/{name}/trials"), trials, |it| render::trial(currency, it))?;
        }
        for (kind, folder) in [(Kind::Job, "jobs"), (Kind::Workspace, "workspaces"), (Kind::Vm, "vms")] {
            for workload in
                self.add_list(folder, async |page| provisioner.list_workloads(id, kind, page).await, render::workload)?
            {
                let name = workload.name.parse()?;
                let log = self.runtime.block_on(provisioner.log(id, kind, &name, 0, false));
                self.add_found(format!("{folder}/{name}/log.txt"), log.map(reader))?;
                if kind == Kind::Job {
                    let output = self.runtime.block_on(provisioner.output(id, &name));
                    self.add_found(format!("{folder}/{name}/output.tar"), output.map(SyncIoBridge::new))?;
                }
            }
        }
        Ok(())
    }

    /// Also returns the records, which may have files of their own.
    fn add_list<T, U: Serialize>(
        &mut self,
        name: &str,
        fetch: impl AsyncFn(&PageRequest) -> Result<Page<T>>,
        render: impl Fn(T) -> U,
    ) -> anyhow::Result<Vec<U>> {
        let mut all = Vec::new();
        self.add_records(name, fetch, render, |record| all.push(record)).map(|()| all)
    }

    /// Writes `NAME.jsonl`, a page at a time.
    fn add_records<T, U: Serialize>(
        &mut self,
        name: &str,
        fetch: impl AsyncFn(&PageRequest) -> Result<Page<T>>,
        render: impl Fn(T) -> U,
        mut written: impl FnMut(U),
    ) -> anyhow::Result<()> {
        self.zip.start_file(format!("{name}.jsonl"), options(CompressionMethod::Deflated))?;
        let mut page = PageRequest { cursor: None, limit: Some(1000) };
        while let Some(Page { items, next }) = found(self.runtime.block_on(fetch(&page)))? {
            for item in items.into_iter().map(&render) {
                self.zip.write_all(format!("{}\n", serde_json::to_string(&item)?).as_bytes())?;
                written(item);
            }
            page.cursor = next;
            if page.cursor.is_none() {
                break;
            }
        }
        Ok(())
    }

    fn add_text(&mut self, name: &str, text: &[u8]) -> anyhow::Result<()> {
        self.zip.start_file(name, options(CompressionMethod::Deflated))?;
        Ok(self.zip.write_all(text)?)
    }

    fn add_found(&mut self, name: String, contents: Result<impl Read>) -> anyhow::Result<()> {
        if let Some(contents) = found(contents).map_err(|error| anyhow::anyhow!("{name}: {error}"))? {
            self.zip.start_file(name, options(CompressionMethod::Stored))?;
            io::copy(&mut io::BufReader::with_capacity(CHUNK_BYTES, contents), &mut self.zip)?;
        }
        Ok(())
    }
}

fn options(method: CompressionMethod) -> SimpleFileOptions {
    SimpleFileOptions::default().compression_method(method).large_file(true).unix_permissions(0o600)
}

/// What has been deleted since it was listed, and the output of a job that still runs, are left out.
fn found<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.code, Code::NotFound | Code::InUse) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn reader(chunks: impl Stream<Item = io::Result<Bytes>>) -> impl Read {
    SyncIoBridge::new(StreamReader::new(Box::pin(chunks)))
}
