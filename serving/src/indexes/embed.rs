//! Turning texts into vectors through the endpoint that an index names, which bills that as any other call.

use std::sync::Arc;

use anser_base::{Code, Error, Name, Result, TenantId};
use anser_tenants::{Limits, Member};
use anser_tensor::{Datatype, Tensor, push_string};

use super::Definition;
use crate::{Serving, pool::Route, routing::Choice};

/// Few enough to be answered within an endpoint's timeout.
const TEXTS_PER_REQUEST: usize = 256;

impl Serving {
    /// Never a canary, whose vectors may not compare with those that are stored.
    pub(super) fn embedder(&self, tenant: TenantId, endpoint: &Name) -> Result<Arc<Route>> {
        self.with_routing(tenant, endpoint.as_str(), |routing| Ok(Arc::clone(&routing.stable)))
            .map_err(|_| Code::InvalidRequest.because(format!("the embeddings endpoint '{endpoint}' does not exist")))
    }

    fn embedder_of(&self, tenant: TenantId, index: &Definition) -> Result<Arc<Route>> {
        let why = "this index names no embeddings endpoint, so it cannot take a text without a vector";
        let endpoint = index.embeddings_endpoint.as_ref().ok_or_else(|| Code::InvalidRequest.because(why))?;
        let route = self.embedder(tenant, endpoint)?;
        let (width, dimension) = (route.revision.embedding_width()?, index.space.dimension);
        let changed = || format!("the endpoint '{endpoint}' now gives {width} values, and the index takes {dimension}");
        if width == dimension { Ok(route) } else { Err(Code::InvalidRequest.because(changed())) }
    }

    /// The caller has been admitted, so this is not refused for the rate or the number of requests under way.
    pub(super) async fn embed(&self, by: &Member, index: &Definition, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let route = self.embedder_of(by.tenant(), index).map_err(|error| error.at("text"))?;
        let (endpoint, width) = (&route.revision.name, index.space.dimension);
        let limits = Limits { concurrent_requests: u32::MAX, ..by.limits() };
        let mut vectors = Vec::with_capacity(texts.len());
        for texts in texts.chunks(TEXTS_PER_REQUEST) {
            let mut data = Vec::new();
            texts.iter().for_each(|text| push_string(&mut data, text.as_bytes()));
            let input = Tensor::new(Datatype::Bytes, [texts.len()][..].into(), data.into()).map_err(Error::internal)?;
            let permit = self.place(Choice { route: Arc::clone(&route), shadow: None }, limits)?;
            let outputs = self.infer(&permit, self.reserve(by, &permit).await?, vec![input], None).await?;
            let rows = outputs.tensors.iter().take(1).flat_map(|it| it.data().as_chunks().0.chunks_exact(width));
            vectors.extend(rows.map(|row| row.iter().copied().map(f32::from_le_bytes).collect()));
        }
        match vectors.len() == texts.len() {
            true => Ok(vectors),
            false => Err(Code::WorkerFailed.because(format!("the endpoint '{endpoint}' gave no vector for a text"))),
        }
    }
}
