//! What cloud-init is told. Every value is written as JSON, which YAML reads as it stands.

use anser_host_protocol::{Seed, serial_number};
use anser_provisioner::{Boot, Disk};
use serde_json::{Value, json};

const MAX_LABEL_BYTES: usize = 63;

fn yaml<const N: usize>(fields: [(&str, Value); N]) -> String {
    fields.map(|(name, value)| format!("{name}: {value}\n")).concat()
}

/// A tenant's user data is a file of its own, and overrides the vendor's.
pub fn for_cloud_init(boot: &Boot, disks: &[Disk]) -> Seed {
    let host_name = format!("{:.MAX_LABEL_BYTES$}", boot.name.as_str()).replace(['_', '.'], "-").to_ascii_lowercase();
    let mount = |disk: &Disk| {
        let options = if disk.is_read_only { "ro,noload,nofail" } else { "discard,nofail" };
        json!([format!("/dev/disk/by-id/virtio-{}", serial_number(disk.id.0)), disk.path, "ext4", options, "0", "0"])
    };
    let login = match boot.image.user.as_str() {
        "root" => ("disable_root", json!(false)),
        user => ("user", json!({"name": user})),
    };
    Seed {
        meta_data: yaml([
            // The same at each boot, or cloud-init would set the VM up anew.
            ("instance-id", json!(boot.root.id)),
            ("local-hostname", json!(host_name.trim_end_matches('-'))),
            ("public-keys", json!(boot.ssh_keys)),
        ]),
        user_data: boot.user_data.clone().unwrap_or_else(|| "#cloud-config\n{}\n".into()),
        vendor_data: format!("#cloud-config\n{}", yaml([login, ("mounts", disks.iter().map(mount).collect())])),
    }
}
