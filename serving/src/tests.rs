//! The store, on both databases. The worker is a script that fails on cue; `tests/` has the real one.

use std::sync::Arc;

use anser_base::{Code, Name, PageRequest, RunId, testing::Store};
use anser_provisioner::{Channel, Exit, Hardware, NewProcess, Packages, Process, Worker};
use anser_tenants::{Limits, Member, Operator};
use anser_tensor::{
    Signature,
    frame::{Command, Control, GREETING, HEADER_BYTES, Header, Reply, Report},
};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::*;

anser_base::store_tests!(
    versions_are_numbered_once_and_seen_by_their_tenant_alone,
    a_refused_upload_leaves_nothing,
    a_failed_deploy_changes_nothing_and_a_restart_restores_the_rest,
);

/// Does what its model file says: "broken" does not load, and anything else kills it when probed.
struct ScriptedDriver(Hardware);

#[async_trait::async_trait]
impl Workers for ScriptedDriver {
    fn hardware(&self, _: crate::Isolation) -> Hardware {
        self.0.clone()
    }

    fn check_isolation(&self, _: crate::Isolation) -> Result<()> {
        Ok(())
    }

    async fn start(&self, _: Worker) -> Result<Channel> {
        let (ours, theirs) = tokio::io::duplex(4096);
        tokio::spawn(scripted_worker(theirs));
        let (reader, writer) = tokio::io::split(ours);
        Ok(Channel { reader: Box::new(reader), writer: Box::new(writer) })
    }

    async fn stop(&self, _: RunId) -> Option<Exit> {
        Some(Exit { status: "signal: 11".into(), last_output: String::new() })
    }

    async fn install(&self, _: &Member, _: &Packages) -> Result<()> {
        unreachable!("no test here runs code")
    }

    async fn is_installed(&self, _: anser_base::TenantId, _: &Name) -> Result<bool> {
        unreachable!("no test here runs code")
    }

    async fn start_process(self: Arc<Self>, _: NewProcess) -> Result<Process> {
        unreachable!("no test here runs code")
    }
}

async fn scripted_worker(mut socket: DuplexStream) -> std::io::Result<()> {
    let (mut id, mut report) = (GREETING, Report::Done);
    loop {
        let (mut frame, mut header) = (Vec::new(), [0; HEADER_BYTES]);
        Reply::Control(report).encode(id, &mut frame);
        socket.write_all(&frame).await?;
        socket.read_exact(&mut header).await?;
        let header = Header::decode(&header).unwrap();
        frame.resize(header.length, 0);
        socket.read_exact(&mut frame).await?;
        id = header.id;
        report = match Command::decode(header, frame.into()).unwrap() {
            Command::Control(Control::Load { folder, file, .. }) => match &std::fs::read(folder.join(file))?[..] {
                b"broken" => Report::Failed("no such\0operator".into()),
                _ => Report::Loaded(Signature::default()),
            },
            Command::Control(Control::Unload { .. }) => Report::Done,
            _ => return Ok(()),
        };
    }
}

async fn open(store: &Store) -> Arc<Serving> {
    let (database, clock) = (store.database.clone(), store.clock.clone());
    let books = anser_billing::testing::Books::new(store).await;
    let (billing, tenants) = (books.gateway("journal").await, books.tenants);
    let blobs = Blobs::in_folder(&store.folder().join("blobs")).unwrap();
    let settings = Settings {
        library: PathBuf::new(),
        gpu_library: None,
        xgboost: PathBuf::new(),
        openvino: PathBuf::new(),
        numpy: PathBuf::new(),
        python_code: &[],
        bills_code_by_time: false,
        worker_memory_bytes: 1 << 30,
        worker_threads: 1,
        require_landlock: true,
        load_timeout: Duration::from_mins(1),
        model_bytes: 100,
        reply_bytes: 1000,
        tenant_queue_bytes: 1000,
    };
    let services =
        Services { database, clock, blobs, tenants, billing, driver: Arc::new(ScriptedDriver(Hardware::default())) };
    let serving = Serving::open(services, settings).await.unwrap();
    serving.compare(None).await.unwrap();
    serving.catch_up().await;
    serving.run_on(vec![Handle::current()]);
    serving
}

async fn tenant(serving: &Serving, name: &'static str, limits: Limits) -> Member {
    let (_, key) = serving
        .billing
        .create_customer(&Operator::local(), Name::fixed(name), Default::default(), |_| Ok(limits))
        .await
        .unwrap();
    serving.tenants.authenticate(key.expose()).unwrap().member().unwrap()
}

async fn upload(serving: &Arc<Serving>, by: &Member, files: &[(&str, &str)]) -> Result<Version, Code> {
    let send = async {
        let mut upload = serving.begin_upload(by, 0).await?;
        for (path, contents) in files {
            upload.begin_file(path).await?;
            upload.write(contents.as_bytes().to_vec().into()).await?;
        }
        upload.finish(&model(), Default::default()).await
    };
    send.await.map_err(|error| error.code)
}

fn model() -> Name {
    Name::fixed("model")
}

async fn deploy(serving: &Serving, by: &Member, name: &'static str, version: Option<u32>) -> Result<Endpoint> {
    serving
        .deploy(by, Name::fixed(name), Deployment { model: Some(model()), version, traffic: None, options: |old| old })
        .await
}

async fn versions_are_numbered_once_and_seen_by_their_tenant_alone(store: Store) {
    let (serving, page) = (open(&store).await, PageRequest::default());
    let (acme, other) =
        (tenant(&serving, "acme", Limits::default()).await, tenant(&serving, "other", Limits::default()).await);
    let first = upload(&serving, &acme, &[("weights/a.bin", "abc"), ("net.ONNX", "graph")]).await.unwrap();
    assert_eq!((first.number, first.main_file.as_str(), first.size_bytes), (1, "net.ONNX", 8));
    assert_eq!(first.files[0].sha256, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    upload(&serving, &acme, &[("anything", "12")]).await.unwrap();

    let listed = serving.list_models(acme.tenant(), &page).await.unwrap().items;
    assert!(matches!(listed[..], [Model { latest_version: 2, version_count: 2, size_bytes: 10, .. }]), "{listed:?}");
    assert!(serving.list_models(other.tenant(), &page).await.unwrap().items.is_empty());
    assert_eq!(serving.version(other.tenant(), &model(), 1).await.unwrap_err().code, Code::NotFound);
    assert_eq!(serving.delete_versions(&other, &model(), None).await.unwrap_err().code, Code::NotFound);

    serving.delete_versions(&acme, &model(), None).await.unwrap();
    assert_eq!(serving.model(acme.tenant(), &model()).await.unwrap_err().code, Code::NotFound);
    assert_eq!(upload(&serving, &acme, &[("model.onnx", "new")]).await.unwrap().number, 3);
}

async fn a_refused_upload_leaves_nothing(store: Store) {
    let serving = open(&store).await;
    let acme = tenant(&serving, "acme", Limits { storage_bytes: 150, model_versions: 2, ..Limits::default() }).await;
    let (large, too_large) = ("x".repeat(100), "x".repeat(101));
    for path in ["../model.onnx", "/model.onnx", "a//b.onnx", "a\\b.onnx", "first", "first/inner"] {
        assert_eq!(
            upload(&serving, &acme, &[("first", "x"), (path, "x"), ("m.onnx", "x")]).await.err(),
            Some(Code::InvalidRequest),
            "{path}"
        );
    }
    assert_eq!(upload(&serving, &acme, &[("a.onnx", "x"), ("b.onnx", "x")]).await.err(), Some(Code::InvalidRequest));
    assert_eq!(upload(&serving, &acme, &[("a.onnx", &too_large)]).await.err(), Some(Code::TooLarge));
    upload(&serving, &acme, &[("a.onnx", &large)]).await.unwrap();
    assert_eq!(upload(&serving, &acme, &[("a.onnx", &large)]).await.err(), Some(Code::QuotaExceeded));
    upload(&serving, &acme, &[("a.onnx", "x")]).await.unwrap();
    assert_eq!(upload(&serving, &acme, &[("a.onnx", "x")]).await.err(), Some(Code::QuotaExceeded));

    // As if the gateway had been killed in the middle of one more.
    let folder = serving.blobs.local_folder(&upload::tenant_prefix(acme.tenant()));
    std::fs::create_dir_all(folder.join(anser_base::VersionId::generate().to_string()).join("inner")).unwrap();
    open(&store).await;
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 2);
}

async fn a_failed_deploy_changes_nothing_and_a_restart_restores_the_rest(store: Store) {
    let serving = open(&store).await;
    let acme = tenant(&serving, "acme", Limits { endpoints: 2, ..Limits::default() }).await;
    upload(&serving, &acme, &[("model.onnx", "sound")]).await.unwrap();
    deploy(&serving, &acme, "kept", None).await.unwrap();
    deploy(&serving, &acme, "deleted", None).await.unwrap();
    assert_eq!(deploy(&serving, &acme, "third", None).await.err().unwrap().code, Code::QuotaExceeded);
    serving.delete_endpoint(&acme, &Name::fixed("deleted")).await.unwrap();

    upload(&serving, &acme, &[("model.onnx", "broken")]).await.unwrap();
    for name in ["kept", "new"] {
        let error = deploy(&serving, &acme, name, Some(2)).await.err().unwrap();
        assert_eq!(error, Code::DeployFailed.because("the model does not load: no such operator"));
    }
    assert_eq!(serving.delete_versions(&acme, &model(), None).await.unwrap_err().code, Code::InUse);
    assert_eq!(serving.model(acme.tenant(), &model()).await.unwrap().version_count, 2);

    for serving in [serving, open(&store).await] {
        let listed = serving.list_endpoints(acme.tenant(), &PageRequest::default()).await.unwrap().items;
        let [Endpoint { stable: revision, .. }] = &listed[..] else { panic!("{} endpoints", listed.len()) };
        assert_eq!((revision.name.as_str(), revision.version), ("kept", 1));
        let reason = "the check for independent rows could not run: its worker died (signal: 11)";
        assert_eq!(revision.unbatched_reason(), Some(reason));
    }
}
