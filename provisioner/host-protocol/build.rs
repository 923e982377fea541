//! The service `anser.host.v1.Host`. Its messages are in `src/lib.rs`.

use tonic_build::manual::{Builder, Method, MethodBuilder, Service};

fn method(name: &str, route: &str, input: &str, output: &str) -> MethodBuilder {
    let (input, output) = (format!("crate::{input}"), format!("crate::{output}"));
    Method::builder().name(name).route_name(route).input_type(input).output_type(output).codec_path("crate::Codec")
}

fn main() {
    let methods = [
        method("watch", "Watch", "Outbound", "Report").server_streaming(),
        method("start", "Start", "Start", "Done"),
        method("press", "Press", "Press", "Done"),
        method("remove", "Remove", "Id", "Done"),
        method("open", "Open", "Bytes", "Bytes").client_streaming().server_streaming(),
        method("put_image", "PutImage", "Bytes", "Done").client_streaming(),
        method("copy_disk", "CopyDisk", "DiskCopy", "Done"),
        method("remove_disk", "RemoveDisk", "Id", "Done"),
        method("release", "Release", "Release", "Done"),
    ];
    let service = Service::builder().package("anser.host.v1").name("Host");
    let service = methods.into_iter().fold(service, |service, method| service.method(method.build()));
    Builder::new().build_transport(false).compile(&[service.build()]);
}
