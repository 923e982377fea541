//! Turning texts into vectors through the endpoint that an index names, which bills that as any other call.

use std::sync::Arc;

use anser_base::{Code, Error, Name, Result, TenantId};
use anser_tenants::Member;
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

    /// The caller has checked the rate.
    pub(super) async fn embed(&self, by: &Member, index: &Definition, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let why = "this index names no embeddings endpoint, so it cannot take a text without a vector";
        let endpoint = index.embeddings_endpoint.as_ref().ok_or_else(|| Code::InvalidRequest.because(why))?;
        let route = self.embedder(by.tenant(), endpoint)?;
        let (width, dimension) = (route.revision.embedding_width()?, index.space.dimension);
        if width != dimension {
            let why = format!("the endpoint '{endpoint}' now gives {width} values, and the index takes {dimension}");
            return Err(Code::InvalidRequest.because(why));
        }
        let mut vectors = Vec::with_capacity(texts.len());
        for texts in texts.chunks(TEXTS_PER_REQUEST) {
            let mut data = Vec::new();
            texts.iter().for_each(|text| push_string(&mut data, text.as_bytes()));
            let input = Tensor::new(Datatype::Bytes, [texts.len()][..].into(), data.into()).map_err(Error::internal)?;
            let permit = self.place(Choice { route: Arc::clone(&route), shadow: None }, by.limits())?;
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
