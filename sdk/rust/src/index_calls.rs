//! Vector indexes.

use reqwest::Method;

use crate::{
    Client,
    transport::{Result, parse},
    types::*,
};

impl Client {
    pub async fn create_index(&self, index: &NewIndex) -> Result<Index> {
        self.write(Method::POST, &["indexes"], index).await
    }

    pub async fn indexes(&self) -> Result<Vec<Index>> {
        self.all(&["indexes"]).await
    }

    pub async fn index(&self, name: &str) -> Result<Index> {
        self.get(&["indexes", name]).await
    }

    pub async fn update_index(&self, name: &str, change: &IndexChange) -> Result<Index> {
        self.write(Method::PATCH, &["indexes", name], change).await
    }

    /// Returns at once. The index is `building` until its new graph has taken over.
    pub async fn rebuild_index(&self, name: &str) -> Result<Index> {
        parse(self.manage(Method::POST, &["indexes", name, "rebuild"])?).await
    }

    pub async fn delete_index(&self, name: &str) -> Result<()> {
        self.delete(&["indexes", name]).await
    }

    pub async fn write_vectors(&self, index: &str, write: &VectorWrite) -> Result<VectorCount> {
        self.write(Method::POST, &["indexes", index, "vectors"], write).await
    }

    /// In the order of their ids.
    pub async fn vectors(&self, index: &str, query: &VectorsQuery) -> Result<List<VectorItem>> {
        parse(self.manage(Method::GET, &["indexes", index, "vectors"])?.query(query)).await
    }

    pub async fn vector(&self, index: &str, id: &str) -> Result<VectorItem> {
        self.get(&["indexes", index, "vectors", id]).await
    }

    /// Fails if there is none with that id.
    pub async fn delete_vector(&self, index: &str, id: &str) -> Result<()> {
        self.delete(&["indexes", index, "vectors", id]).await
    }

    pub async fn delete_vectors(&self, index: &str, deletion: &VectorDeletion) -> Result<VectorCount> {
        self.write(Method::POST, &["indexes", index, "delete"], deletion).await
    }

    pub async fn search(&self, index: &str, search: &Search) -> Result<SearchResult> {
        self.write(Method::POST, &["indexes", index, "search"], search).await
    }

    pub async fn search_batch(&self, index: &str, batch: &SearchBatch) -> Result<SearchBatchResult> {
        self.write(Method::POST, &["indexes", index, "search", "batch"], batch).await
    }
}
