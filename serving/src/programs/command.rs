//! What a replica's sandbox runs.

use anser_provisioner::{Resources, WORK};
use anser_tensor::chat::SERVED_NAME;

use super::{Launch, Preset, Server};

/// Its makers' image keeps it in `/app`, with its libraries.
const LLAMA_CPP: &str = r#"export PATH="$PATH:/app" LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/app"
command -v llama-server >/dev/null && exec llama-server "$@"
echo "there is no llama-server; give an image such as ghcr.io/ggml-org/llama.cpp:server"; exit 127"#;
const VLLM: &str = r#"export VLLM_NO_USAGE_STATS=1
command -v vllm >/dev/null && exec vllm serve "$@"
echo "there is no vllm; give an image such as vllm/vllm-openai"; exit 127"#;
/// An upload does not keep its files' modes.
const OWN_PROGRAM: &str = r#"chmod +x "$1"; exec "$@""#;
/// Many models' own context would take gigabytes.
const LLAMA_CONTEXT: &str = "8192";

impl Launch {
    pub(super) fn command(&self, resources: &Resources, reply_bytes: usize) -> Vec<String> {
        let Some(server) = &self.program.server else {
            return vec![
                "python3".into(),
                format!("{WORK}/.anser"),
                self.program.engine.to_string(),
                reply_bytes.to_string(),
            ];
        };
        let (script, arguments) = match server.preset {
            Some(Preset::LlamaCpp) => (LLAMA_CPP, [self.for_llama_cpp(server, resources), server.command.clone()]),
            Some(Preset::Vllm) if self.folder.is_some() => (VLLM, [words(&[WORK]), for_vllm(server, resources)]),
            Some(Preset::Vllm) => (VLLM, [Vec::new(), for_vllm(server, resources)]),
            None if server.command.first().is_some_and(|it| it.starts_with("./")) => {
                (OWN_PROGRAM, [Vec::new(), server.command.clone()])
            }
            None => return server.command.clone(),
        };
        [words(&["sh", "-c", script, "anser"]), arguments.concat()].concat()
    }

    /// A later argument overrules these.
    fn for_llama_cpp(&self, server: &Server, resources: &Resources) -> Vec<String> {
        let (slots, threads) = (server.concurrency.to_string(), resources.cpu_millis.div_ceil(1000).to_string());
        let mut all = words(&["--host", "127.0.0.1", "--port", &server.port.to_string(), "--alias", SERVED_NAME]);
        // Or each slot would have a part of the context, and 8 GiB of memory would go to a cache of prompts.
        all.extend(words(&["--parallel", &slots, "--kv-unified", "--ctx-size", LLAMA_CONTEXT, "--cache-ram", "0"]));
        all.extend(words(&["--threads", &threads]));
        if !self.main_file.is_empty() {
            all.extend(["--model".into(), format!("{WORK}/{}", self.main_file)]);
        }
        if resources.gpu_millis > 0 {
            all.extend(words(&["--n-gpu-layers", "999"]));
        }
        all
    }
}

/// The tenant's come first, as they may begin with the model's name.
fn for_vllm(server: &Server, resources: &Resources) -> Vec<String> {
    let ours = ["--host", "127.0.0.1", "--port", &server.port.to_string(), "--served-model-name", SERVED_NAME];
    let (mut all, gpus) = ([server.command.clone(), words(&ours)].concat(), resources.gpu_millis / 1000);
    if gpus > 1 && !all.iter().any(|word| word.contains("-parallel-size") || word == "-tp") {
        all.extend(words(&["--tensor-parallel-size", &gpus.to_string()]));
    }
    all
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.into()).collect()
}
