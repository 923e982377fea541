//! The deploy-time check that a row's answer does not depend on the rows beside it.
//!
//! Made-up rows of very different size are run alone and then together. That exposes dynamic
//! quantisation, sums and normalisation over the batch, and randomness. It is evidence, not proof.

use std::time::{Duration, Instant};

use crate::{
    Difference, Signature, Tensor,
    batch::{self, Splitter},
    frame::Timings,
    sample::{RECIPES, Recipe},
};

/// A model, here or at the other end of a socket.
pub trait Subject {
    /// The largest row that is made up for it.
    const MAX_ROW_ELEMENTS: usize = crate::sample::MAX_ROW_ELEMENTS;

    fn run(&mut self, inputs: &[Tensor]) -> impl Future<Output = Result<Vec<Tensor>, String>> + Send;
}

/// Returns the model's timings if its rows are independent to within `tolerance`, or else why it must not be batched.
pub async fn check(signature: &Signature, tolerance: Option<f64>, model: &mut impl Subject) -> Result<Timings, String> {
    if signature.open_inputs || signature.open_outputs {
        return Err("the model does not state its inputs and outputs".into());
    }
    if signature.inputs.is_empty() {
        return Err("the model has no inputs".into());
    }
    for (kind, specs) in [("input", &signature.inputs), ("output", &signature.outputs)] {
        if let Some(spec) = specs.iter().find(|spec| spec.has_fixed_rows()) {
            return Err(format!("{kind} {spec} has no variable first axis to batch on"));
        }
    }
    let mut first_problem = None;
    for recipe in RECIPES {
        match run_alone(recipe, signature, model).await {
            Ok(alone) => return compare_with_batch(signature, &alone, tolerance, model).await,
            Err(problem) => drop(first_problem.get_or_insert(problem)),
        }
    }
    Err(format!("the check for independent rows could not run: {}", first_problem.unwrap_or_default()))
}

struct Alone {
    inputs: Vec<Vec<Tensor>>,
    outputs: Vec<Vec<Tensor>>,
    fastest: Duration,
}

async fn run_alone<S: Subject>(recipe: Recipe, signature: &Signature, model: &mut S) -> Result<Alone, String> {
    let mut alone = Alone {
        inputs: recipe.requests_within(signature, S::MAX_ROW_ELEMENTS)?,
        outputs: Vec::new(),
        fastest: Duration::MAX,
    };
    for row in &alone.inputs {
        let started = Instant::now();
        alone.outputs.push(model.run(row).await?);
        alone.fastest = alone.fastest.min(started.elapsed());
    }
    Ok(alone)
}

async fn compare_with_batch(
    signature: &Signature,
    alone: &Alone,
    tolerance: Option<f64>,
    model: &mut impl Subject,
) -> Result<Timings, String> {
    let rows = alone.inputs.len();
    let merged = batch::merge(&alone.inputs).ok_or("the sample rows do not form a batch")?;
    let started = Instant::now();
    let together = model.run(&merged).await.map_err(|reason| format!("a batch of sample rows failed: {reason}"))?;
    let timings = Timings { single: alone.fastest, rows, batch: started.elapsed() };

    let together = Splitter::new(together).filter(|outputs| outputs.remaining() == rows);
    let mut together = together.ok_or("the outputs do not have one row for each row of input")?;
    for expected in &alone.outputs {
        let mut outputs = signature.outputs.iter().zip(expected).zip(together.take(1));
        if let Some(((spec, _), _)) = outputs.find(|((_, a), b)| !Difference::between(a, b).is_within(tolerance)) {
            let (name, by) = (&spec.name, tolerance.map_or("", |_| ", by more than the tolerance"));
            return Err(format!(
                "rows are not independent: output '{name}' changes with the other rows in a batch{by}"
            ));
        }
    }
    Ok(timings)
}
