//! What a tuning tries, and what it makes of the figures. Nothing here does I/O.

use anser_base::{Code, Result};
use anser_tensor::{Execution, Precision, Provider};

use super::TuningRequest;

/// A change must gain this much to be believed.
const MARGIN: f64 = 1.05;

/// The plainest come first, as a later one must beat them by the margin.
pub fn candidates(
    request: &TuningRequest,
    plain: Execution,
    threads: usize,
    is_xgboost: bool,
) -> Result<Vec<Execution>> {
    let refuse = |why: String| Err(Code::InvalidRequest.because(why));
    if request.tolerance.is_some_and(|tolerance| !(tolerance > 0.0 && tolerance <= 1.0)) {
        return refuse("tolerance must be above 0 and at most 1".into());
    }
    let (suitable, subject): (&[_], _) = match plain.provider.needs_gpu() {
        true => (&[Provider::Cuda, Provider::TensorRt], "an endpoint with a GPU"),
        false if is_xgboost => (&[Provider::Cpu], "an XGBoost model"),
        false => (&[Provider::Cpu, Provider::OpenVino], "an endpoint without a GPU"),
    };
    if let Some(provider) = request.providers.iter().find(|provider| !suitable.contains(provider)) {
        return refuse(format!("{subject} cannot use the provider {provider}"));
    }
    let providers = suitable.iter().filter(|it| request.providers.is_empty() || request.providers.contains(it));

    let mut kinds = Vec::new();
    if request.precisions.is_empty() || request.precisions.contains(&Precision::Original) {
        kinds.extend(providers.clone().map(|&provider| (provider, Precision::Original)));
    }
    if request.precisions.contains(&Precision::Int8) {
        if request.tolerance.is_none() {
            return refuse("INT8 changes the answers, so it needs a tolerance".into());
        }
        if is_xgboost || providers.into_iter().all(|&provider| provider != Provider::Cpu) {
            return refuse("INT8 is for ONNX models on the provider cpu".into());
        }
        kinds.push((Provider::Cpu, Precision::Int8));
    }
    let fewer = (0..threads.next_power_of_two().ilog2()).rev().map(|power| Some(1 << power));
    let threads: Vec<_> = [None].into_iter().chain(fewer.filter(|_| !plain.provider.needs_gpu())).collect();
    let with_threads =
        |(provider, precision)| threads.iter().map(move |&threads| Execution { provider, precision, threads });
    Ok(kinds.into_iter().flat_map(with_threads).collect())
}

pub fn is_clearly_faster(rate: f64, than: f64) -> bool {
    rate > than * MARGIN
}

/// Of batch sizes in rising order and their rows per second, the largest that no other clearly beats.
pub fn best_size(rates: &[(usize, f64)]) -> Option<(usize, f64)> {
    let peak = rates.iter().map(|&(_, rate)| rate).fold(0.0, f64::max);
    rates.iter().rfind(|&&(_, rate)| !is_clearly_faster(peak, rate)).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tried(request: &TuningRequest, provider: Provider, threads: usize) -> Result<Vec<String>> {
        let plain = Execution { provider, ..Execution::default() };
        let name = |it: Execution| format!("{} {:?} {}", it.provider, it.precision, it.threads.unwrap_or(threads));
        Ok(candidates(request, plain, threads, false)?.into_iter().map(name).collect())
    }

    #[test]
    fn int8_is_tried_only_when_asked_for_and_a_gpu_endpoint_tries_no_cpu() {
        let mut request = TuningRequest { tolerance: Some(0.1), ..TuningRequest::default() };
        assert_eq!(tried(&request, Provider::Cpu, 1).unwrap(), ["cpu Original 1", "openvino Original 1"]);
        assert_eq!(tried(&request, Provider::Cuda, 8).unwrap(), ["cuda Original 8", "tensorrt Original 8"]);
        request.precisions = vec![Precision::Int8];
        assert_eq!(
            tried(&request, Provider::Cpu, 6).unwrap(),
            ["cpu Int8 6", "cpu Int8 4", "cpu Int8 2", "cpu Int8 1"]
        );
        assert!(tried(&request, Provider::Cuda, 1).is_err());
        let on_cpu = TuningRequest { providers: vec![Provider::Cpu], ..TuningRequest::default() };
        assert!(tried(&on_cpu, Provider::Cuda, 1).is_err());
    }

    #[test]
    fn a_smaller_batch_is_chosen_only_if_it_is_clearly_faster() {
        assert_eq!(best_size(&[(1, 50.0), (2, 100.0), (4, 97.0)]), Some((4, 97.0)));
        assert_eq!(best_size(&[(1, 50.0), (2, 100.0), (4, 97.0), (8, 80.0)]), Some((4, 97.0)));
        assert_eq!(best_size(&[(1, 100.0), (2, 90.0)]), Some((1, 100.0)));
    }
}
