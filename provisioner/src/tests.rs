//! The reconciler on both databases, over a driver that fails on cue. `tests/` has the real drivers.

use std::collections::{HashMap, HashSet};

use anser_base::{Money, VolumeId, testing::Store};
use anser_billing::{
    Meter, Payment, Price, Tariff,
    testing::{Books, money},
};
use anser_keeper::Request;
use anser_tenants::{Limits, Member};
use tokio::io::AsyncRead;

use super::*;
use crate::{placement::Placement, reconciler::Reconciler};

anser_base::store_tests!(
    case_26_a_gpu_stays_reserved_until_its_run_is_gone_and_billing_ends_at_the_request,
    case_26_a_crash_at_any_step_leaks_nothing_and_bills_each_second_once,
    case_27_a_cancel_during_a_slow_create_frees_the_place_and_a_lost_run_is_billed_until_last_seen,
    a_model_worker_and_a_job_never_get_the_same_gpu,
);

#[derive(Default)]
struct Faults {
    runs: HashMap<RunId, Phase>,
    ever_started: HashSet<RunId>,
    failing_removals: u32,
    create_hangs: bool,
    has_no_machine: bool,
}

struct FaultyDriver(Clock, Mutex<Faults>);

#[async_trait::async_trait]
impl Driver for FaultyDriver {
    fn hardware(&self) -> Hardware {
        Hardware { gpu_types: vec![Name::fixed("h100")], ..Hardware::default() }
    }

    fn machines(&self) -> Vec<Machine> {
        if self.1.lock().has_no_machine {
            return Vec::new();
        }
        let gpus = vec![Gpu { id: "0".into(), kind: Name::fixed("h100"), has_fractions: true, iommu_group: None }];
        vec![Machine { name: "only".into(), cpu_millis: 8000, memory_bytes: 1 << 40, gpus, ..Machine::default() }]
    }

    fn check_usable(&self) -> Result<()> {
        Ok(())
    }

    fn observe(&self) -> Option<HashMap<RunId, Phase>> {
        Some(self.1.lock().runs.clone())
    }

    async fn changed(&self) {}

    async fn start(&self, run: &Run) -> Result<()> {
        self.1.lock().runs.entry(run.id).or_insert(Phase::Waiting("slow".into()));
        if self.1.lock().create_hangs { std::future::pending().await } else { Ok(()) }
    }

    /// Its keeper starts and stops a command at once, and has no files.
    async fn open(&self, run: RunId, request: Request) -> Result<Channel> {
        let (now, faults) = (self.0.now(), &mut *self.1.lock());
        let answer = match (request, faults.runs.get_mut(&run)) {
            (Request::Begin, Some(phase)) => {
                if faults.ever_started.insert(run) {
                    *phase = Phase::Running { since: now };
                }
                "{\"Ok\":false}"
            }
            (Request::Terminate { .. }, Some(phase)) => {
                if let Phase::Running { since } = *phase {
                    *phase = Phase::Ended(Finish {
                        ran: Some((since, now)),
                        cause: Cause::Exited,
                        exit_code: Some(143),
                        detail: String::new(),
                    });
                }
                "{\"Ok\":null}"
            }
            _ => "{\"Err\":\"nothing is there\"}",
        };
        let frame = [&(answer.len() as u32).to_be_bytes(), answer.as_bytes()].concat();
        Ok(Channel { reader: Box::new(std::io::Cursor::new(frame)), writer: Box::new(tokio::io::sink()) })
    }

    async fn log(&self, _: RunId, _: u64) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
        Ok(Box::new(tokio::io::empty()))
    }

    async fn remove(&self, run: RunId) -> Result<()> {
        let faults = &mut *self.1.lock();
        if let Some(left) = faults.failing_removals.checked_sub(1) {
            faults.failing_removals = left;
            return Err(Code::Unavailable.because("busy"));
        }
        faults.runs.remove(&run);
        Ok(())
    }

    async fn remove_volume(&self, _: TenantId, _: VolumeId, _: Option<&str>) -> Result<()> {
        Ok(())
    }

    async fn start_worker(&self, _: Worker, _: &Placement, _: Limits) -> Result<Channel> {
        Ok(Channel::over(tokio::io::duplex(1).0))
    }

    async fn stop_worker(&self, _: RunId) -> Option<Exit> {
        None
    }
}

#[async_trait::async_trait]
impl Hypervisors for FaultyDriver {
    fn boot_image(&self, name: &Name) -> Result<BootImage> {
        Err(anser_base::Error::not_found("image", name))
    }

    fn address(&self, _: RunId) -> Option<std::net::IpAddr> {
        None
    }

    async fn copy_disk(&self, _: &str, _: VolumeId, _: VolumeId) -> Result<()> {
        Err(Code::Unavailable.because("it has no disks"))
    }
}

struct World<'a> {
    books: Books<'a>,
    billing: Arc<Billing>,
    driver: Arc<FaultyDriver>,
    provisioner: Arc<Provisioner>,
    reconciler: Reconciler,
    acme: Member,
}

fn one_gpu() -> Resources {
    Resources { gpu_millis: 1000, gpu_type: Some(Name::fixed("h100")), ..Resources::default() }
}

impl<'a> World<'a> {
    /// A second on the GPU costs 1.00.
    async fn new(store: &'a Store) -> Self {
        let books = Books::new(store).await;
        let (billing, driver) =
            (books.gateway("a").await, Arc::new(FaultyDriver(store.clock.clone(), Mutex::default())));
        let prices = vec![Price::flat(Meter::GpuHours, money("3600"))];
        let acme =
            billing.test_tenant("acme", Tariff { payment: Payment::Postpaid, prices, ..Tariff::default() }).await;
        let provisioner = open(&books, &billing, &driver).await;
        Self { reconciler: Reconciler::new(Arc::clone(&provisioner)), books, billing, driver, provisioner, acme }
    }

    async fn crash(&mut self) {
        self.provisioner = open(&self.books, &self.billing, &self.driver).await;
        self.reconciler = Reconciler::new(Arc::clone(&self.provisioner));
    }

    async fn submit(&self, name: &'static str) {
        let setup = Setup { resources: one_gpu(), ..Setup::default() };
        let job = NewJob { name: Some(Name::fixed(name)), command: vec!["train".into()], setup, ..NewJob::default() };
        self.provisioner.submit_job(&self.acme, job).await.unwrap();
    }

    async fn cancel(&self, name: &'static str) {
        self.provisioner.stop_workload(&self.acme, Kind::Job, &Name::fixed(name)).await.unwrap();
    }

    async fn job(&self, name: &'static str) -> Workload {
        self.provisioner.workload(self.acme.tenant(), Kind::Job, &Name::fixed(name)).await.unwrap()
    }

    async fn step(&mut self) {
        self.reconciler.pass().await.unwrap();
        tokio::time::sleep(Duration::from_millis(5)).await;
    }

    async fn until(&mut self, name: &'static str, state: State) {
        for _ in 0..5000 {
            if self.job(name).await.state == state {
                return;
            }
            self.step().await;
        }
        panic!("{:?} never became {state}", self.job(name).await);
    }

    fn wait(&self, seconds: u64) {
        self.books.store.clock.advance(Duration::from_secs(seconds));
    }

    async fn spent(&self) -> Money {
        assert_eq!(self.billing.test_differences().await, [""; 0]);
        self.billing.test_account(&self.acme).await.spent
    }
}

async fn open(books: &Books<'_>, billing: &Arc<Billing>, driver: &Arc<FaultyDriver>) -> Arc<Provisioner> {
    let (Store { database, clock, .. }, blobs) =
        (books.store, Blobs::in_folder(&books.store.folder().join("blobs")).unwrap());
    let (tenants, billing) = (Arc::clone(&books.tenants), Arc::clone(billing));
    let vms = Arc::new(FaultyDriver(clock.clone(), Faults { has_no_machine: true, ..Faults::default() }.into()));
    let drivers = Drivers { containers: driver.clone(), vms };
    let services = Services { database: database.clone(), clock: clock.clone(), blobs, tenants, billing, drivers };
    let settings = Settings {
        default_image: None,
        default_isolation: Isolation::Container,
        stop_grace: Duration::from_secs(30),
        log_bytes: 1000,
        trusted_gpu_types: Vec::new(),
        min_gpu_millis: 100,
        pool_extras: PoolExtras::default(),
        recipe_code: &[],
    };
    let provisioner = Provisioner::open(services, settings).await.unwrap();
    provisioner.lead(false).await.unwrap();
    provisioner
}

async fn case_26_a_gpu_stays_reserved_until_its_run_is_gone_and_billing_ends_at_the_request(store: Store) {
    let mut world = World::new(&store).await;
    world.submit("first").await;
    world.submit("second").await;
    world.until("first", State::Running).await;
    world.wait(10);
    world.cancel("first").await;
    world.wait(100);
    world.driver.1.lock().failing_removals = 3;
    while world.driver.1.lock().failing_removals > 0 {
        assert_eq!(world.job("second").await.state, State::Queued);
        world.step().await;
    }
    world.until("second", State::Running).await;
    assert_eq!((world.job("first").await.state, world.spent().await), (State::Cancelled, money("10")));
}

async fn case_26_a_crash_at_any_step_leaks_nothing_and_bills_each_second_once(store: Store) {
    let mut world = World::new(&store).await;
    world.driver.1.lock().runs.insert(RunId::generate(), Phase::Running { since: store.clock.now() });
    world.submit("job").await;
    // A crash after each pass comes before the chores that it began have run. Then they get their chance.
    for (goal, seconds) in [(State::Running, 7), (State::Cancelled, 0)] {
        while world.job("job").await.state != goal {
            world.reconciler.pass().await.unwrap();
            world.crash().await;
            for _ in 0..3 {
                world.step().await;
            }
        }
        for _ in 0..seconds {
            world.wait(1);
            world.step().await;
            world.crash().await;
        }
        world.cancel("job").await;
    }
    assert_eq!((world.job("job").await.billed_seconds, world.spent().await), (7, money("7")));
    let faults = world.driver.1.lock();
    assert_eq!((faults.runs.len(), faults.ever_started.len()), (0, 1));
}

async fn case_27_a_cancel_during_a_slow_create_frees_the_place_and_a_lost_run_is_billed_until_last_seen(store: Store) {
    let mut world = World::new(&store).await;
    world.driver.1.lock().create_hangs = true;
    world.submit("slow").await;
    while world.driver.1.lock().runs.is_empty() {
        world.step().await;
    }
    world.wait(50);
    world.cancel("slow").await;
    world.until("slow", State::Cancelled).await;

    world.driver.1.lock().create_hangs = false;
    world.submit("lost").await;
    world.until("lost", State::Running).await;
    world.wait(6);
    world.step().await;
    assert_eq!(std::mem::take(&mut world.driver.1.lock().runs).len(), 1);
    world.wait(1000);
    world.until("lost", State::Failed).await;
    assert_eq!((world.job("lost").await.cause, world.spent().await), (Some(Cause::Lost), money("5")));
}

async fn a_model_worker_and_a_job_never_get_the_same_gpu(store: Store) {
    let mut world = World::new(&store).await;
    let (tenant, claim, ids) =
        (world.acme.tenant(), anser_base::ClaimId::generate(), [(); 3].map(|()| RunId::generate()));
    let worker =
        |id| Worker { id, tenant, config: String::new(), models: Default::default(), resources: one_gpu(), claim };
    world.submit("job").await;
    for id in &ids[..2] {
        world.provisioner.start(worker(*id)).await.map(drop).unwrap();
    }
    for id in &ids[..2] {
        world.step().await;
        assert!(world.job("job").await.reason.unwrap().contains("1 GPU of the type h100"));
        world.provisioner.stop(*id).await;
    }
    world.until("job", State::Running).await;
    world.crash().await;
    assert_eq!(world.provisioner.start(worker(ids[2])).await.map(drop).unwrap_err().code, Code::Unavailable);
}
