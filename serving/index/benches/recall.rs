//! Recall@10 and speed on clustered vectors of MiniLM's size, under filters and after half of them are replaced.
//!
//! `ITEMS` (100,000) and `STORAGE` (f32) vary it. Times are the thread's own, so a busy machine matters less.

use std::{env, error::Error, process::ExitCode, time::Duration};

use anser_index::{Filter, Index, Item, Metadata, Metric, Query, Space};
use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Map, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DIMENSION: usize = 384;
const TOPICS: usize = 100;
const AXES: usize = 32;
const QUERIES: usize = 200;
const K: usize = 10;
const MIN_RECALL: f64 = 0.95;
/// An item's bucket is its number modulo this.
const BUCKETS: usize = 1000;

/// As sentences' vectors do, these fall into topics of unequal size, and vary mostly along a few of a topic's own axes.
struct Corpus {
    random: Rng,
    /// Each is a centre, and then its axes.
    topics: Vec<Vec<Vec<f32>>>,
}

impl Corpus {
    fn new() -> Self {
        let mut random = Rng::with_seed(1);
        let mut direction = || unit((0..DIMENSION).map(|_| normal(&mut random)).collect());
        let topics = (0..TOPICS).map(|_| (0..=AXES).map(|_| direction()).collect()).collect();
        Self { random, topics }
    }

    fn vector(&mut self) -> Vec<f32> {
        let topic = &self.topics[(self.random.f32().powi(2) * TOPICS as f32) as usize];
        let mut vector: Vec<_> = topic[0].iter().map(|centre| centre + 0.02 * normal(&mut self.random)).collect();
        for axis in &topic[1..] {
            let weight = 0.2 * normal(&mut self.random);
            vector.iter_mut().zip(axis).for_each(|(value, along)| *value += weight * along);
        }
        unit(vector)
    }
}

fn normal(random: &mut Rng) -> f32 {
    2.0 * (random.f32() + random.f32() + random.f32() - 1.5)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn unit(vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt();
    vector.into_iter().map(|it| it / length).collect()
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = clock_gettime(ClockId::ThreadCPUTime);
    let result = work()?;
    Ok((result, Duration::try_from(clock_gettime(ClockId::ThreadCPUTime) - start)?.as_secs_f64()))
}

fn write(index: &mut Index, vectors: &[Vec<f32>], numbers: &[usize]) -> Result<()> {
    let item = |&number: &usize| {
        let metadata = Metadata::new(&Map::from_iter([("bucket".into(), json!(number % BUCKETS))]))?;
        Ok(Item { id: number.to_string(), vector: vectors[number].clone(), metadata })
    };
    let mut writes = numbers.chunks(1000).map(|numbers| numbers.iter().map(item).collect::<Result<_>>());
    let ((), seconds) = timed(|| writes.try_for_each(|items| Ok(index.upsert(items?)?)))?;
    println!("{} writes take {seconds:.1} s", numbers.len());
    Ok(())
}

/// The lowest recall under any filter.
fn measure(index: &mut Index, vectors: &[Vec<f32>], queries: &[Vec<f32>]) -> Result<f64> {
    let rank = |query: &Vec<f32>| {
        let mut scored: Vec<_> = vectors.iter().map(|it| dot(it, query)).zip(0..).collect();
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|(_, number)| number).collect::<Vec<u32>>()
    };
    let (rankings, mut lowest): (Vec<_>, f64) = (queries.iter().map(rank).collect(), 1.0);
    for buckets in [BUCKETS, 500, 150, 100, 10, 1] {
        let filter = (buckets < BUCKETS).then(|| Filter::parse(&json!({"bucket": {"$lt": buckets}}))).transpose()?;
        let mut search = |vector: &Vec<f32>| -> Result<Vec<u32>> {
            let hits = index.search(&Query { vector, k: K, filter: filter.as_ref(), expansion: None })?;
            hits.iter().map(|hit| Ok(hit.id.parse()?)).collect()
        };
        let (answers, seconds) = timed(|| queries.iter().map(&mut search).collect::<Result<Vec<_>>>())?;
        let right = answers.iter().zip(&rankings).map(|(answer, ranking)| {
            let nearest = ranking.iter().filter(|&&number| number as usize % BUCKETS < buckets).take(K);
            nearest.filter(|it| answer.contains(it)).count()
        });
        let recall = right.sum::<usize>() as f64 / (QUERIES * K) as f64;
        let (percent, micros) = (buckets as f64 * 100.0 / BUCKETS as f64, seconds * 1e6 / QUERIES as f64);
        println!("  matching {percent:>5}%: recall {recall:.3}, {micros:>5.0} µs a search");
        lowest = lowest.min(recall);
    }
    Ok(lowest)
}

fn main() -> Result<ExitCode> {
    let count = env::var("ITEMS").map_or(Ok(100_000), |it| it.parse())?;
    let storage = serde_json::from_value(env::var("STORAGE").unwrap_or("f32".into()).into())?;
    let (mut corpus, mut index) = (Corpus::new(), Index::new(Space::new(DIMENSION, Metric::Cosine, storage)?)?);
    let mut vectors: Vec<_> = (0..count).map(|_| corpus.vector()).collect();
    let queries: Vec<_> = (0..QUERIES).map(|_| corpus.vector()).collect();
    let mut numbers: Vec<_> = (0..count).collect();

    write(&mut index, &vectors, &numbers)?;
    let fresh = measure(&mut index, &vectors, &queries)?;

    corpus.random.shuffle(&mut numbers);
    numbers.truncate(count / 2);
    numbers.iter().for_each(|&number| vectors[number] = corpus.vector());
    write(&mut index, &vectors, &numbers)?;
    let lowest = fresh.min(measure(&mut index, &vectors, &queries)?);

    let (verdict, code) = if lowest >= MIN_RECALL { ("PASS", ExitCode::SUCCESS) } else { ("FAIL", ExitCode::FAILURE) };
    println!("{verdict}  recall@{K} is at least {MIN_RECALL} throughout: {lowest:.3}");
    Ok(code)
}
