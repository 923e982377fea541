use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::*;

const METRICS: [Metric; 3] = [Metric::Cosine, Metric::Dot, Metric::L2];

fn index(dimension: usize, metric: Metric, storage: Storage) -> Index {
    Index::new(Space::new(dimension, metric, storage).unwrap()).unwrap()
}

fn metadata(json: Value) -> Result<Metadata, BadMetadata> {
    Metadata::new(json.as_object().unwrap())
}

fn item(id: impl ToString, vector: &[f32], fields: Value) -> Item {
    Item { id: id.to_string(), vector: vector.into(), metadata: metadata(fields).unwrap() }
}

fn search(index: &mut Index, vector: &[f32], k: usize, filter: Value) -> Vec<(String, f32)> {
    let filter = (!filter.is_null()).then(|| Filter::parse(&filter).unwrap());
    let hits = index.search(&Query { vector, k, filter: filter.as_ref(), expansion: None }).unwrap();
    hits.iter().map(|hit| (hit.id.into(), hit.score)).collect()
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
        let (mut random, mut index) = (Rng::with_seed(1), index(19, metric, storage));
        let vectors: BTreeMap<_, _> = (0..2000).map(|id| (id, whole_numbers(&mut random, 19))).collect();
        index.upsert(vectors.iter().map(|(id, vector)| item(id, vector, json!({"n": id}))).collect()).unwrap();

        for below in [2000, 100] {
            let mut found = 0;
            for _ in 0..10 {
                let query = whole_numbers(&mut random, 19);
                let nearest = true_nearest(metric, &query, vectors.range(..below));
                for (id, score) in search(&mut index, &query, 10, json!({"n": {"$lt": below}})) {
                    let expected = true_score(metric, &query, &vectors[&id.parse().unwrap()]);
                    assert!((score - expected).abs() < 0.01, "{metric:?} {storage:?}: {score} for {expected}");
                    found += usize::from(nearest.contains(&id));
                }
            }
            assert!(found >= 95, "{metric:?} {storage:?} among {below}: {found} of 100");
        }
    }
}

#[test]
fn after_any_writes_and_deletes_a_search_sees_only_what_is_there_now() {
    let (mut random, mut index) = (Rng::with_seed(2), index(8, Metric::L2, Storage::F32));
    let (mut vectors, mut colours, mut found) = (BTreeMap::new(), BTreeMap::new(), 0);
    for step in 1..=20_000 {
        let (id, vector, colour) = (random.usize(..5000), whole_numbers(&mut random, 8), random.u8(..4));
        if random.u8(..4) == 0 {
            assert_eq!(index.delete(&id.to_string()).unwrap(), vectors.remove(&id).is_some());
        } else {
            index.upsert(vec![item(id, &vector, json!({"colour": colour}))]).unwrap();
            vectors.insert(id, vector.clone());
            colours.insert(id, colour);
        }
        if step % 200 == 0 {
            let is_wanted = |id: &usize| (colours[id] == colour) == (step % 400 == 0);
            let filter = json!({"colour": {if step % 400 == 0 { "$eq" } else { "$ne" }: colour}});
            let nearest = true_nearest(Metric::L2, &vector, vectors.iter().filter(|(id, _)| is_wanted(id)));
            for (id, score) in search(&mut index, &vector, 10, filter) {
                let number = id.parse().unwrap();
                assert!(is_wanted(&number) && score == true_score(Metric::L2, &vector, &vectors[&number]));
                found += usize::from(nearest.contains(&id));
            }
            assert_eq!(index.count(), vectors.len());
        }
    }
    assert!(found >= 990, "{found} of 1000");
}

#[test]
fn an_index_that_is_emptied_can_be_filled_again() {
    let mut index = index(1, Metric::L2, Storage::F32);
    for round in [0.0, 0.5] {
        assert_eq!(search(&mut index, &[0.0], 3, Value::Null), []);
        index.upsert((0..3000u16).map(|id| item(id, &[f32::from(id) + round], json!({}))).collect()).unwrap();
        assert_eq!(search(&mut index, &[7.0], 1, Value::Null)[0].1, round);
        assert!((0..3000).all(|id| index.delete(&id.to_string()).unwrap()));
    }
}

#[test]
fn copies_of_one_vector_still_fill_an_answer() {
    let mut index = index(2, Metric::Cosine, Storage::F32);
    index.upsert((0..3000).map(|id| item(id, &[1.0, 1.0], json!({}))).collect()).unwrap();

    assert_eq!(search(&mut index, &[1.0, 0.0], 96, Value::Null).len(), 96);
}

#[test]
fn a_write_with_one_bad_item_is_refused_whole_and_names_it() {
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
        let mut index = index(2, metric, storage);
        let write = vec![item("good", &[1.0, 2.0], json!({})), item("bad", bad, json!({}))];

        let message = index.upsert(write).unwrap_err().to_string();

        assert!(message.contains("item 1, \"bad\"") && message.contains(words), "{message}");
        assert_eq!(index.count(), 0);
        let query = Query { vector: bad, k: 1, filter: None, expansion: None };
        assert!(index.search(&query).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn ids_counts_and_metadata_have_limits() {
    let mut index = index(1, Metric::Dot, Storage::F32);
    for id in [String::new(), "a\n".into(), "a".repeat(513)] {
        assert!(matches!(index.upsert(vec![item(id, &[1.0], json!({}))]), Err(Error::Id { position: 0 })));
    }
    let too_many = (0..10_001).map(|id| item(id, &[1.0], json!({}))).collect();
    assert!(matches!(index.upsert(too_many), Err(Error::OutOfRange { most: 10_000, .. })));
    for (k, expansion) in [(0, None), (1001, None), (1, Some(4097))] {
        let result = index.search(&Query { vector: &[1.0], k, filter: None, expansion });
        assert!(matches!(result, Err(Error::OutOfRange { .. })));
    }
    assert!([0, 8193].iter().all(|&it| Space::new(it, Metric::Dot, Storage::F32).is_err()));
    assert_eq!(metadata(json!({"a": "a".repeat(32 << 10)})), Err(BadMetadata::TooLarge));
    assert_eq!(metadata(json!({"a": [{"b": 1}]})), Err(BadMetadata::Nested("a".into())));
    assert_eq!(metadata(json!({"$or": 1})), Err(BadMetadata::Reserved("$or".into())));
}

#[test]
fn cosine_takes_vectors_of_any_length() {
    for storage in [Storage::F32, Storage::F16, Storage::I8] {
        let mut index = index(2, Metric::Cosine, storage);
        index.upsert(vec![item("a", &[1e-44, 0.0], json!({})), item("b", &[0.0, f32::MAX], json!({}))]).unwrap();

        assert_eq!(search(&mut index, &[0.0, 1e-30], 2, Value::Null), [("b".into(), 1.0), ("a".into(), 0.0)]);
    }
}

#[test]
fn small_dot_products_keep_their_order_and_their_scores() {
    let mut index = index(1, Metric::Dot, Storage::F32);
    index.upsert(vec![item("a", &[1e-5], json!({})), item("b", &[2e-5], json!({}))]).unwrap();

    assert_eq!(search(&mut index, &[1e-5], 2, Value::Null), [("b".into(), 2e-5 * 1e-5), ("a".into(), 1e-5 * 1e-5)]);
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
    let items = ('a'..).zip(fields).map(|(id, fields)| item(id, &[id as u8 as f32], fields));
    index.upsert(items.collect()).unwrap();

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
        assert_eq!(ids(search(&mut index, &[0.0], 10, filter.clone())), expected, "{filter}");
    }

    index.upsert(vec![item('a', &[0.0], json!({"tags": "x"})), item('a', &[200.0], json!({"lang": "de"}))]).unwrap();
    assert_eq!(ids(search(&mut index, &[0.0], 10, json!({"$or": [{"lang": "de"}, {"tags": "x"}]}))), "ba");
    assert_eq!(ids(search(&mut index, &[0.0], 10, json!({"tags": "x"}))), "");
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
        let message = Filter::parse(&filter).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
