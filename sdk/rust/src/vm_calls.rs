//! Virtual machines, their images and their hosts.

use std::io;

use bytes::Bytes;
use futures_util::Stream;
use reqwest::{Body, Method};

use crate::{
    Client,
    transport::{Result, parse, send},
    types::*,
};

impl Client {
    pub async fn create_vm(&self, vm: &NewVm) -> Result<Workload> {
        self.write(Method::POST, &["vms"], vm).await
    }

    pub async fn vms(&self) -> Result<Vec<Workload>> {
        self.all(&["vms"]).await
    }

    pub async fn vm(&self, name: &str) -> Result<Workload> {
        self.get(&["vms", name]).await
    }

    pub async fn start_vm(&self, name: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["vms", name, "start"])?).await
    }

    pub async fn stop_vm(&self, name: &str) -> Result<Workload> {
        parse(self.manage(Method::POST, &["vms", name, "stop"])?).await
    }

    pub async fn reboot_vm(&self, name: &str, reboot: &Reboot) -> Result<Workload> {
        self.write(Method::POST, &["vms", name, "reboot"], reboot).await
    }

    pub async fn delete_vm(&self, name: &str) -> Result<()> {
        self.delete(&["vms", name]).await
    }

    pub async fn create_snapshot(&self, vm: &str, snapshot: &NewSnapshot) -> Result<Snapshot> {
        self.write(Method::POST, &["vms", vm, "snapshots"], snapshot).await
    }

    pub async fn snapshots(&self, vm: &str) -> Result<Vec<Snapshot>> {
        self.all(&["vms", vm, "snapshots"]).await
    }

    pub async fn restore_snapshot(&self, vm: &str, name: &str) -> Result<Snapshot> {
        parse(self.manage(Method::POST, &["vms", vm, "snapshots", name, "restore"])?).await
    }

    pub async fn delete_snapshot(&self, vm: &str, name: &str) -> Result<()> {
        self.delete(&["vms", vm, "snapshots", name]).await
    }

    pub async fn images(&self) -> Result<Vec<Image>> {
        self.all(&["images"]).await
    }
}

/// For the operator.
impl Client {
    /// The runner's is among them.
    pub async fn all_images(&self) -> Result<Vec<Image>> {
        self.all(&["operator", "images"]).await
    }

    /// `file` is a qcow2 image.
    pub async fn put_image(
        &self,
        name: &str,
        image: &NewImage,
        file: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
    ) -> Result<Image> {
        parse(self.manage(Method::PUT, &["operator", "images", name])?.query(image).body(Body::wrap_stream(file))).await
    }

    pub async fn delete_image(&self, name: &str) -> Result<()> {
        self.delete(&["operator", "images", name]).await
    }

    pub async fn add_host(&self, host: &NewHost) -> Result<CreatedHost> {
        self.write(Method::POST, &["operator", "hosts"], host).await
    }

    pub async fn hosts(&self) -> Result<Vec<Host>> {
        self.all(&["operator", "hosts"]).await
    }

    pub async fn host(&self, name: &str) -> Result<Host> {
        self.get(&["operator", "hosts", name]).await
    }

    pub async fn change_host(&self, name: &str, change: &HostChange) -> Result<Host> {
        self.write(Method::PATCH, &["operator", "hosts", name], change).await
    }

    pub async fn release_gpu(&self, host: &str, address: &str) -> Result<Host> {
        parse(self.manage(Method::POST, &["operator", "hosts", host, "gpus", address, "release"])?).await
    }

    pub async fn remove_host(&self, name: &str, removal: &HostRemoval) -> Result<()> {
        send(self.manage(Method::DELETE, &["operator", "hosts", name])?.query(removal)).await.map(drop)
    }
}
