//! The portal's files. It is one page, which draws whatever its address names.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, header},
};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};

/// Names, and their contents under gzip.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/portal.rs"));
const PAGE: &str = "index.html";
const NOT_PAGES: [&str; 6] = ["api", "v1", "v2", "openai", "healthz", "assets"];
const ABSENT: &str = "This build of Anser serves the API, but has no portal.\n\n\
    Install Node 20.19 or later with npm, and build Anser again. Or run `npm ci && npm run build` in gateway/portal\n\
    on any machine, and name the resulting folder `dist` in the setting portal_dir.\n";

pub struct Portal {
    page: Option<String>,
    compressed: HashMap<String, Bytes>,
}

impl Portal {
    pub fn new(folder: Option<&Path>) -> Result<Self> {
        let mut compressed = match folder {
            Some(folder) => read(folder).with_context(|| format!("cannot read the portal in {}", folder.display()))?,
            None => EMBEDDED.iter().map(|&(name, content)| (name.into(), content.into())).collect(),
        };
        let page = compressed.remove(PAGE).map(|page| io::read_to_string(GzDecoder::new(&*page))).transpose()?;
        Ok(Self { page, compressed })
    }

    pub fn is_present(&self) -> bool {
        self.page.is_some()
    }

    /// Nothing, if the request is not for the portal.
    pub fn answer(&self, request: &HttpRequest) -> Option<HttpResponse> {
        let path =
            request.path().strip_prefix('/').filter(|_| [Method::GET, Method::HEAD].contains(request.method()))?;
        let accepts = |name, what| super::browser::header(request, name).is_some_and(|list| list.contains(what));
        if let Some(content) = self.compressed.get(path) {
            return asset(path, content, accepts("accept-encoding", "gzip")).ok();
        }
        // A program that has the wrong path is better served by an error.
        let is_page =
            path.is_empty() || accepts("accept", "text/html") && !NOT_PAGES.contains(&path.split('/').next()?);
        is_page.then(|| self.page())
    }

    fn page(&self) -> HttpResponse {
        let Some(page) = &self.page else { return HttpResponse::NotFound().content_type("text/plain").body(ABSENT) };
        let nonce = hex::encode(anser_base::secret::random::<16>());
        let policy = format!(
            "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data:; \
             font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
        );
        HttpResponse::Ok()
            .content_type("text/html; charset=utf-8")
            .insert_header((header::CONTENT_SECURITY_POLICY, policy))
            .insert_header((header::CACHE_CONTROL, "no-store"))
            .insert_header((header::REFERRER_POLICY, "same-origin"))
            .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .body(page.replace("CSP_NONCE", &nonce))
    }
}

fn asset(path: &str, compressed: &Bytes, takes_gzip: bool) -> io::Result<HttpResponse> {
    // The names under assets/ have a hash of the content.
    let life = if path.starts_with("assets/") { "max-age=31536000, immutable" } else { "no-cache" };
    let mut response = HttpResponse::Ok();
    response
        .content_type(mime_guess::from_path(path).first_or_octet_stream())
        .insert_header((header::CACHE_CONTROL, life))
        .insert_header((header::VARY, "accept-encoding"))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    Ok(match takes_gzip {
        true => response.insert_header((header::CONTENT_ENCODING, "gzip")).body(compressed.clone()),
        false => response.body(all_of(GzDecoder::new(&**compressed))?),
    })
}

fn read(folder: &Path) -> Result<HashMap<String, Bytes>> {
    ensure!(folder.join(PAGE).is_file() && folder.join("assets").is_dir(), "it is not what `npm run build` makes");
    let mut compressed = HashMap::new();
    for entry in walkdir::WalkDir::new(folder) {
        let path = entry?.into_path();
        if path.is_file() {
            let content = all_of(GzEncoder::new(File::open(&path)?, Compression::default()))?;
            compressed.insert(path.strip_prefix(folder)?.display().to_string(), content);
        }
    }
    Ok(compressed)
}

fn all_of(mut source: impl Read) -> io::Result<Bytes> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map(|_| bytes.into())
}
