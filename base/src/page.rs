use std::str::FromStr;

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, ModelTrait, Order, QueryFilter, QueryOrder, QuerySelect, Select, Value,
    sea_query::ValueType,
};

use crate::{Code, Result};

#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The cursor of the following page, if there is one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(convert).collect(), next: self.next }
    }
}

#[derive(Debug, Default)]
pub struct PageRequest {
    pub cursor: Option<String>,
    pub limit: Option<u64>,
}

impl PageRequest {
    const DEFAULT_LIMIT: u64 = 100;
    const MAX_LIMIT: u64 = 1000;

    /// The same request, for rows so large that a page holds no more than `most`.
    pub fn at_most(&self, most: u64) -> Self {
        let limit = self.limit.unwrap_or(Self::DEFAULT_LIMIT);
        Self { cursor: self.cursor.clone(), limit: Some(if limit > Self::MAX_LIMIT { limit } else { limit.min(most) }) }
    }

    pub fn limit(&self) -> Result<u64> {
        let limit = Some(self.limit.unwrap_or(Self::DEFAULT_LIMIT)).filter(|it| (1..=Self::MAX_LIMIT).contains(it));
        limit.ok_or_else(|| Code::InvalidRequest.because(format!("limit must be from 1 to {}", Self::MAX_LIMIT)))
    }

    /// The page of a list that is in memory, in the order of its unique names.
    pub fn of<T>(&self, mut items: Vec<T>, name: fn(&T) -> &str) -> Result<Page<T>> {
        let limit = self.limit()? as usize;
        items.retain(|item| self.cursor.as_deref().is_none_or(|last| name(item) > last));
        items.sort_by(|one, other| name(one).cmp(name(other)));
        let more = items.len() > limit;
        items.truncate(limit);
        Ok(Page { next: items.last().filter(|_| more).map(|last| name(last).into()), items })
    }

    /// Fetches the page in the order of `column`, whose values are unique and of type `Key`.
    pub async fn fetch<Key, E>(
        &self,
        database: &impl ConnectionTrait,
        mut rows: Select<E>,
        column: E::Column,
        order: Order,
    ) -> Result<Page<E::Model>>
    where
        Key: FromStr + ToString + ValueType + Into<Value>,
        E: EntityTrait,
    {
        let limit = self.limit()?;
        if let Some(cursor) = &self.cursor {
            let invalid = |_| Code::InvalidRequest.because("cursor must be the 'next' of an earlier page");
            let last: Key = cursor.parse().map_err(invalid)?;
            rows = rows.filter(if order == Order::Desc { column.lt(last) } else { column.gt(last) });
        }
        let mut items = rows.order_by(column, order).limit(limit + 1).all(database).await?;
        let more = items.len() as u64 > limit;
        items.truncate(limit as usize);
        let last = items.last().filter(|_| more).and_then(|row| <Key as ValueType>::try_from(row.get(column)).ok());
        Ok(Page { items, next: last.map(|key| key.to_string()) })
    }
}
