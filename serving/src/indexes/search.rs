//! From decoded searches to a billed answer.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anser_base::{Code, Error, Name, Result, SourceId};
use anser_billing::Charge;
use anser_index::{BadQuery, Item, Query, wire::Command};
use anser_tenants::Member;
use anser_tensor::vectors::Search;
use bytes::Bytes;

use super::{replica::Ticket, shelf::Card};
use crate::{Seat, Serving};

/// For all of a search, with its wait for a replica to load.
const TIMEOUT: Duration = Duration::from_mins(2);

/// One search or a batch, checked as far as that needs no index.
pub struct Searches {
    queries: Vec<Query>,
    /// Of the queries that have no vector yet, with their positions.
    texts: Vec<(usize, String)>,
    is_batch: bool,
}

impl Searches {
    pub fn one(search: Search) -> Result<Self> {
        Self::new(vec![search], false)
    }

    pub fn batch(searches: Vec<Search>) -> Result<Self> {
        Self::new(searches, true)
    }

    fn new(searches: Vec<Search>, is_batch: bool) -> Result<Self> {
        let mut all = Self { queries: Vec::with_capacity(searches.len()), texts: Vec::new(), is_batch };
        for (position, Search { vector, text, k, filter, expansion }) in searches.into_iter().enumerate() {
            let (k, expansion) = (k.unwrap_or(Query::DEFAULT_K), expansion.unwrap_or(Query::DEFAULT_EXPANSION));
            let query = Query { vector: vector.unwrap_or_default(), k, filter, expansion };
            query.check_terms().map_err(|fault| all.refusal(position, fault.field(), &fault))?;
            if let Some(text) = text {
                Item::check_text(&text).map_err(|fault| all.refusal(position, fault.field(), &fault))?;
                all.texts.push((position, text));
            }
            all.queries.push(query);
        }
        Ok(all)
    }

    /// Those of texts are left out until they have been embedded.
    fn check_vectors(&self, card: &Card) -> Result<()> {
        let has_text = |position| self.texts.binary_search_by_key(&position, |&(position, _)| position).is_ok();
        self.queries.iter().enumerate().filter(|&(position, _)| !has_text(position)).try_for_each(
            |(position, query)| {
                card.definition
                    .space
                    .check(&query.vector)
                    .map_err(|fault| self.refusal(position, "vector", BadQuery::from(fault)))
            },
        )
    }

    fn refusal(&self, position: usize, field: &str, fault: impl std::fmt::Display) -> Error {
        let (why, field) = match self.is_batch {
            true => (format!("queries[{position}]: {fault}"), format!("queries[{position}].{field}")),
            false => (fault.to_string(), field.into()),
        };
        Code::InvalidRequest.because(why).at(&field)
    }

    fn into_command(mut self) -> Command {
        match self.queries.pop_if(|_| !self.is_batch) {
            Some(query) => Command::Search(query),
            None => Command::SearchBatch(self.queries),
        }
    }
}

impl Serving {
    /// Returns the API's JSON. Each search counts as one request. Dropping the future abandons them, unbilled.
    ///
    /// Only the leader can.
    pub async fn search(&self, by: &Member, seat: &Arc<Seat>, index: &Name, mut searches: Searches) -> Result<Bytes> {
        let (pool, count) = (self.pool(by.tenant()), searches.queries.len() as u32);
        let search = async {
            seat.hold(searches.queries.iter().map(|query| size_of_val(&query.vector[..])).sum())?;
            self.check_still_leading().await?;
            let card = self.open_index(&pool, index).await?;
            searches.check_vectors(&card)?;
            self.tenants.admit_batch(by, count)?;
            let charge = self.reserve_searches(by, &card, count).await?;
            if !searches.texts.is_empty() {
                Box::pin(self.embed_searches(by, &card, &mut searches)).await?;
            }
            let command = searches.into_command().encode();
            let ask = async |charge| {
                let (replica, ticket) = (self.best_replica(&pool, &card)?, Ticket { charge, seat: Arc::clone(seat) });
                let (answer, time) = replica.search(command.clone(), ticket).await?;
                card.search_nanos.store((time / count).as_nanos() as u64, Relaxed);
                Ok::<_, Error>(answer)
            };
            match ask(charge).await {
                // A search changes nothing, so another worker can repeat it.
                Err(error) if error.code == Code::WorkerFailed => {
                    Box::pin(async { ask(self.reserve_searches(by, &card, count).await?).await }).await
                }
                answer => answer,
            }
        };
        let late = |_| Code::DeadlineExceeded.because(format!("the search was not answered within {TIMEOUT:?}"));
        tokio::time::timeout(TIMEOUT, search).await.map_err(late)?
    }

    async fn reserve_searches(&self, by: &Member, card: &Card, count: u32) -> Result<Charge> {
        let expected = Duration::from_nanos(card.search_nanos.load(Relaxed)) * count;
        let mut charge = self.billing.reserve(by, SourceId(card.id.0), Some(expected)).await?;
        if count > 1 {
            Box::pin(self.billing.reserve_requests(&mut charge, (count - 1).into())).await?;
        }
        Ok(charge)
    }

    async fn embed_searches(&self, by: &Member, card: &Card, searches: &mut Searches) -> Result<()> {
        let (positions, texts): (Vec<_>, Vec<_>) = std::mem::take(&mut searches.texts).into_iter().unzip();
        let vectors = self.embed(by, &card.definition, &Vec::from_iter(texts.iter().map(String::as_str))).await?;
        positions.into_iter().zip(vectors).for_each(|(position, vector)| searches.queries[position].vector = vector);
        searches.check_vectors(card)
    }
}
