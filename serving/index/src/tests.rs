use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::*;

const METRICS: [Metric; 3] = [Metric::Cosine, Metric::Dot, Metric::L2];

/// An index, written to as a worker's is.
struct Held(Index, Space);

fn index(dimension: usize, metric: Metric, storage: Storage) -> Held {
    let space = Space { dimension, metric, storage };
    Held(Index::new(space).unwrap(), space)
}

impl Held {
    fn put(&mut self, id: impl ToString, vector: &[f32], fields: Value) {
        let item = Item::new(id.to_string(), Some(fields.to_string().as_bytes()), None).unwrap();
        self.0.upsert(Item { vector: self.1.pack(vector).unwrap(), ..item }).unwrap();
    }

    fn link(&mut self, count: u64) {
        (0..count).for_each(|_| self.0.link_one().unwrap());
    }

    fn search(&self, vector: &[f32], k: usize, filter: Value) -> Vec<(String, f32)> {
        self.0.search(&query(vector, k, filter)).unwrap().iter().map(|hit| (hit.id.into(), hit.score)).collect()
    }
}

fn query(vector: &[f32], k: usize, filter: Value) -> Query {
    let filter = (!filter.is_null()).then(|| filter.to_string().into());
    Query { vector: vector.into(), k, filter, expansion: Query::DEFAULT_EXPANSION }
}

fn metadata(json: Value) -> Result<Metadata, BadMetadata> {
    Metadata::parse(json.to_string().as_bytes())
}

fn ids(hits: Vec<(String, f32)>) -> String {
    hits.into_iter().map(|(id, _)| id).collect()
}

fn whole_numbers(random: &mut Rng, dimension: usize) -> Vec<f32> {
    (0..dimension).map(|_| random.i8(..).into()).collect()
}

fn true_score(metric: Metric, a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    match metric {
        Metric::Cosine => dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
        Metric::Dot => dot(a, b),
        Metric::L2 => (dot(a, a) - 2.0 * dot(a, b) + dot(b, b)).sqrt(),
    }
}

fn true_nearest<'a>(
    metric: Metric,
    query: &[f32],
    among: impl Iterator<Item = (&'a usize, &'a Vec<f32>)>,
) -> Vec<String> {
    let sign = if metric == Metric::L2 { 1.0 } else { -1.0 };
    let mut all: Vec<_> = among.map(|(id, vector)| (sign * true_score(metric, query, vector), id)).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all.iter().take(10).map(|(_, id)| id.to_string()).collect()
}

#[test]
fn every_metric_and_storage_finds_the_nearest_with_their_scores_by_scan_and_by_walk() {
    for (metric, storage) in
        METRICS.into_iter().flat_map(|it| [Storage::F32, Storage::F16, Storage::I8].map(|s| (it, s)))
    {
        let (mut random, mut index) = (Rng::with_seed(1), index(35, metric, storage));
        let vectors: BTreeMap<_, _> = (0..2500).map(|id| (id, whole_numbers(&mut random, 35))).collect();
        vectors.iter().for_each(|(id, vector)| index.put(id, vector, json!({"n": id})));

        for (below, to_link) in [(2500, 0), (2500, 1800), (2500, 700), (100, 0)] {
            index.link(to_link);
            let mut found = 0;
            for _ in 0..10 {
                let query = whole_numbers(&mut random, 35);
                let nearest = true_nearest(metric, &query, vectors.range(..below));
                for (id, score) in index.search(&query, 10, json!({"n": {"$lt": below}})) {
                    let expected = true_score(metric, &query, &vectors[&id.parse().unwrap()]);
                    assert!((score - expected).abs() < 0.01, "{metric:?} {storage:?}: {score} for {expected}");
                    found += usize::from(nearest.contains(&id));
                }
            }
            assert!(found >= 95, "{metric:?} {storage:?} among {below}: {found} of 100");
        }
        assert_eq!(index.0.unlinked(), 0);
    }
}

#[test]
fn after_any_writes_and_deletes_a_search_sees_only_what_is_there_now() {
    let (mut random, mut index) = (Rng::with_seed(2), index(8, Metric::L2, Storage::F32));
    let (mut vectors, mut colours, mut found) = (BTreeMap::new(), BTreeMap::new(), 0);
    for step in 1..=20_000 {
        let (id, vector, colour) = (random.usize(..5000), whole_numbers(&mut random, 8), random.u8(..4));
        if random.u8(..4) == 0 {
            assert_eq!(index.0.delete(&id.to_string()), vectors.remove(&id).is_some());
        } else {
            index.put(id, &vector, json!({"colour": colour}));
            vectors.insert(id, vector.clone());
            colours.insert(id, colour);
        }
        // It falls behind, and catches up.
        index.link(if step % 2000 < 500 { 0 } else { 2 });
        if step % 200 == 0 {
            let is_wanted = |id: &usize| (colours[id] == colour) == (step % 400 == 0);
            let filter = json!({"colour": {if step % 400 == 0 { "$eq" } else { "$ne" }: colour}});
            let nearest = true_nearest(Metric::L2, &vector, vectors.iter().filter(|(id, _)| is_wanted(id)));
            for (id, score) in index.search(&vector, 10, filter) {
                let number = id.parse().unwrap();
                assert!(is_wanted(&number) && score == true_score(Metric::L2, &vector, &vectors[&number]));
                found += usize::from(nearest.contains(&id));
            }
            assert_eq!(index.0.count(), vectors.len());
        }
    }
    assert!(found >= 990, "{found} of 1000");
}

#[test]
fn searches_stay_right_while_the_vectors_are_replaced_and_linked_anew() {
    let (mut random, mut index, mut vectors) = (Rng::with_seed(3), index(8, Metric::L2, Storage::F32), BTreeMap::new());
    for (replaced, linked) in [(5000, 5000), (500, 0), (5000, 2900), (0, 1600), (0, 500)] {
        for id in 0..replaced {
            index.put(id, vectors.entry(id).insert_entry(whole_numbers(&mut random, 8)).get(), json!({}));
        }
        index.link(linked);
        let right = |_| {
            let query = whole_numbers(&mut random, 8);
            let nearest = true_nearest(Metric::L2, &query, vectors.iter());
            index.search(&query, 10, Value::Null).iter().filter(|(id, _)| nearest.contains(id)).count()
        };
        let found: usize = (0..30).map(right).sum();
        assert!(found >= 294, "{found} of 300, after {replaced} were replaced and {linked} linked");
    }
}

#[test]
fn a_walk_tells_apart_vectors_that_differ_only_in_their_last_digits() {
    for offset in [0.0, 1e3, 1e4, 1e5, 1e6] {
        let (mut random, mut index) = (Rng::with_seed(4), index(8, Metric::L2, Storage::F32));
        let moved = |vector: &[f32]| vector.iter().map(|it| it + offset).collect::<Vec<_>>();
        let vectors: BTreeMap<_, _> = (0..3000).map(|id| (id, whole_numbers(&mut random, 8))).collect();
        vectors.iter().for_each(|(id, vector)| index.put(id, &moved(vector), json!({})));
        index.link(3000);
        let mut found = 0;
        for _ in 0..30 {
            let query = whole_numbers(&mut random, 8);
            let nearest = true_nearest(Metric::L2, &query, vectors.iter());
            for (id, score) in index.search(&moved(&query), 10, Value::Null) {
                assert_eq!(score, true_score(Metric::L2, &query, &vectors[&id.parse().unwrap()]));
                found += usize::from(nearest.contains(&id));
            }
        }
        assert!(found >= 298, "{found} of 300 at {offset}");
    }
}

#[test]
fn the_nearest_comes_first_although_rounding_puts_another_before_it() {
    let mut index = index(2, Metric::L2, Storage::F32);
    (0..3000u16).for_each(|id| index.put(id, &[id.into(), 50.0], json!({})));
    index.put("rounded", &[1001.0, 0.5], json!({}));
    index.put("round", &[1000.0, 0.0], json!({}));
    index.link(3002);

    assert_eq!(index.search(&[1001.0, 0.0], 1, Value::Null), [("rounded".into(), 0.5)]);
}

#[test]
fn a_node_whose_vector_is_replaced_and_then_deleted_is_still_linked_anew_and_never_found() {
    let mut index = index(1, Metric::L2, Storage::F32);
    (0..3000u16).for_each(|id| index.put(id, &[id.into()], json!({})));
    index.link(3000);
    for (id, value) in [("7", 100.25), ("7", 200.25), ("new", 200.25)] {
        index.put(id, &[value], json!({}));
    }
    assert!(index.0.delete("7") && index.0.delete("new"));

    for waiting in [1, 0] {
        assert_eq!(index.0.unlinked(), waiting);
        assert_eq!(index.search(&[200.25], 1, Value::Null), [("200".into(), 0.25)]);
        index.link(1);
    }
}

#[test]
fn an_index_that_is_emptied_can_be_filled_again() {
    let mut index = index(1, Metric::L2, Storage::F32);
    for round in [0.0, 0.5] {
        assert_eq!(index.search(&[0.0], 3, Value::Null), []);
        (0..3000u16).for_each(|id| index.put(id, &[f32::from(id) + round], json!({})));
        index.link(3000);
        assert_eq!(index.search(&[7.0], 1, Value::Null)[0].1, round);
        assert!((0..3000).all(|id| index.0.delete(&id.to_string())));
    }
}

#[test]
fn copies_of_one_vector_still_fill_an_answer() {
    let mut index = index(2, Metric::Cosine, Storage::F32);
    (0..3000).for_each(|id| index.put(id, &[1.0, 1.0], json!({})));
    index.link(3000);

    assert_eq!(index.search(&[1.0, 0.0], 96, Value::Null).len(), 96);
}

#[test]
fn a_bad_vector_is_refused_with_its_cause() {
    for (metric, storage, bad, words) in [
        (Metric::Dot, Storage::F32, &[1.0][..], "it has 1 values, but the index's dimension is 2"),
        (Metric::L2, Storage::F32, &[1.0, f32::NAN], "its value at 1 is NaN"),
        (Metric::Cosine, Storage::I8, &[f32::INFINITY, 1.0], "its value at 0 is inf"),
        (Metric::Cosine, Storage::F32, &[0.0, -0.0], "all zeros"),
        (Metric::L2, Storage::F32, &[1e30, 0.0], "beyond ±1e15"),
        (Metric::Dot, Storage::F16, &[0.0, -7e4], "beyond ±6.5504e4"),
        (Metric::Dot, Storage::I8, &[0.5, 0.0], "whole numbers"),
        (Metric::L2, Storage::I8, &[0.0, 128.0], "whole numbers"),
    ] {
        let index = index(2, metric, storage);

        assert!(index.1.pack(bad).unwrap_err().to_string().contains(words), "{words}");
        assert!(index.0.search(&query(bad, 1, Value::Null)).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn vectors_are_stored_in_a_form_that_never_changes() {
    for (metric, storage, packed, read) in [
        (Metric::Cosine, Storage::F32, &[0, 0, 0x40, 0x40, 0, 0, 0x80, 0xc0][..], [3.0, -4.0]),
        (Metric::Dot, Storage::F16, &[0, 0x42, 0, 0xc4], [3.0, -4.0]),
        (Metric::Cosine, Storage::F16, &[0xcd, 0x38, 0x66, 0xba], [0.600_097_66, -0.799_804_7]),
        (Metric::L2, Storage::I8, &[3, 0xfc], [3.0, -4.0]),
        (Metric::Cosine, Storage::I8, &[95, 0x81], [95.0, -127.0]),
    ] {
        let space = Space { dimension: 2, metric, storage };
        assert_eq!((space.pack(&[3.0, -4.0]).unwrap(), space.unpack(packed)), (packed.into(), read.into()));
    }
}

#[test]
fn ids_texts_counts_and_metadata_have_limits() {
    for id in [String::new(), "a\n".into(), "..".into(), "a".repeat(513)] {
        assert_eq!(Item::new(id, None, None), Err(BadItem::Id));
    }
    for text in [String::new(), "a\0".into(), "a".repeat((32 << 10) + 1)] {
        assert_eq!(Item::new("a".into(), None, Some(text)), Err(BadItem::Text));
    }
    for (k, expansion, fault) in [(0, 1, BadQuery::K), (1001, 1, BadQuery::K), (1, 4097, BadQuery::Expansion)] {
        assert_eq!(Query { expansion, ..query(&[], k, Value::Null) }.check_terms(), Err(fault));
    }
    assert_eq!(metadata(json!([1])), Err(BadMetadata::NotAnObject));
    assert_eq!(metadata(json!({"a": "a".repeat(32 << 10)})), Err(BadMetadata::TooLarge));
    assert_eq!(metadata(json!({"a": [{"b": 1}]})), Err(BadMetadata::Nested("a".into())));
    assert_eq!(metadata(json!({"$or": 1})), Err(BadMetadata::Reserved("$or".into())));
}

#[test]
fn cosine_takes_vectors_of_any_length() {
    for storage in [Storage::F32, Storage::F16, Storage::I8] {
        let mut index = index(2, Metric::Cosine, storage);
        index.put("a", &[1e-44, 0.0], json!({}));
        index.put("b", &[0.0, f32::MAX], json!({}));

        assert_eq!(index.search(&[0.0, 1e-30], 2, Value::Null), [("b".into(), 1.0), ("a".into(), 0.0)]);
    }
}

#[test]
fn small_dot_products_keep_their_order_and_their_scores() {
    let mut index = index(1, Metric::Dot, Storage::F32);
    index.put("a", &[1e-5], json!({}));
    index.put("b", &[2e-5], json!({}));

    assert_eq!(index.search(&[1e-5], 2, Value::Null), [("b".into(), 2e-5 * 1e-5), ("a".into(), 1e-5 * 1e-5)]);
}

#[test]
fn a_filter_that_matches_fewer_than_k_returns_exactly_those() {
    let mut index = index(1, Metric::L2, Storage::F32);
    let fields = [
        json!({"lang": "en", "year": 2020, "tags": ["x", "y", "x"], "user": 9_007_199_254_740_993u64}),
        json!({"lang": "de", "year": 2021.5, "tags": ["y"], "user": 9_007_199_254_740_992u64, "day": "2026-01-31"}),
        json!({"lang": "en", "year": "unknown", "tags": [], "day": "2026-02-01"}),
        json!({"lang": null, "year": true}),
    ];
    ('a'..).zip(fields).for_each(|(id, fields)| index.put(id, &[id as u8 as f32], fields));

    for (filter, expected) in [
        (json!({}), "abcd"),
        (json!({"lang": "en"}), "ac"),
        (json!({"lang": "en", "year": 2020.0}), "a"),
        (json!({"lang": ["de", "fr"]}), "b"),
        (json!({"lang": {"$in": []}}), ""),
        (json!({"lang": {"ne": "en"}}), "bd"),
        (json!({"lang": {"$exists": false}}), "d"),
        (json!({"tags": {"$exists": true}}), "ab"),
        (json!({"tags": "y"}), "ab"),
        (json!({"tags": {"$nin": ["x"]}}), "bcd"),
        (json!({"year": {"$gte": 2020}}), "ab"),
        (json!({"year": {"$gt": 2020}}), "b"),
        (json!({"year": {"lte": 2020}}), "a"),
        (json!({"year": {"$lt": "z"}}), "c"),
        (json!({"year": {"$gt": 2021, "$lt": 2020}}), ""),
        (json!({"year": {"$gt": 2020, "$lt": 2020}}), ""),
        (json!({"year": true}), "d"),
        (json!({"day": {"$gte": "2026-02"}}), "c"),
        (json!({"user": 9_007_199_254_740_993u64}), "a"),
        (json!({"absent": 1}), ""),
        (json!({"$or": [{"lang": "de"}, {"$and": [{"lang": "en"}, {"$not": {"tags": "x"}}]}]}), "bc"),
    ] {
        assert_eq!(ids(index.search(&[0.0], 10, filter.clone())), expected, "{filter}");
    }

    index.put('a', &[0.0], json!({"tags": "x"}));
    index.put('a', &[200.0], json!({"lang": "de"}));
    assert_eq!(ids(index.search(&[0.0], 10, json!({"$or": [{"lang": "de"}, {"tags": "x"}]}))), "ba");
    assert_eq!(ids(index.search(&[0.0], 10, json!({"tags": "x"}))), "");
}

#[test]
fn a_senseless_filter_is_refused_with_its_cause() {
    for (filter, words) in [
        (json!("lang = 'en'"), "must be an object"),
        (json!({"a": {"$like": "b"}}), "$like is no operator"),
        (json!({"$gt": 1}), "$gt is no operator"),
        (json!({"a": null}), "a needs a string"),
        (json!({"a": {}}), "a needs a string"),
        (json!({"a": {"$gt": 1, "$gte": 2}}), "for each end"),
        (json!({"a": {"$gt": 1, "$lt": "b"}}), "two numbers or two strings"),
        (json!({"a": {"$exists": 1}}), "true or false"),
        (json!({"$or": {"a": 1}}), "a list of filters"),
        (json!({"a": vec![1; 10_001]}), "10000 values"),
        (json!({"$or": vec![json!({}); 101]}), "100 conditions"),
        ((0..8).fold(json!({}), |inner, _| json!({"$not": inner})), "8 levels"),
    ] {
        let message = query(&[], 1, filter).check_terms().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
