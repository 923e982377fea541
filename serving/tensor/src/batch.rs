//! Joining requests along their first axis, and taking them apart again.

use crate::{Tensor, tensor::Strings};

/// The size of the first axis, if all the tensors have the same one and it is not empty.
pub fn rows(tensors: &[Tensor]) -> Option<usize> {
    let rows = *tensors.first()?.shape.first()?;
    (rows > 0 && tensors.iter().all(|tensor| tensor.shape.first() == Some(&rows))).then_some(rows)
}

/// Whether two requests differ only in their number of rows. Nothing is ever padded to fit.
pub fn compatible(a: &[Tensor], b: &[Tensor]) -> bool {
    let same = |(a, b): (&Tensor, &Tensor)| {
        a.datatype == b.datatype && a.shape.get(1..) == b.shape.get(1..) && a.name == b.name
    };
    a.len() == b.len() && a.iter().zip(b).all(same)
}

pub fn size_in_bytes(tensors: &[Tensor]) -> usize {
    tensors.iter().map(|tensor| tensor.data.len()).sum()
}

/// The memory that tensors take up, which is more than nothing even if they are empty.
pub fn footprint(tensors: &[Tensor]) -> usize {
    size_of_val(tensors) + size_in_bytes(tensors)
}

/// Stacks the parts' rows in order, or returns `None` if they do not fit together.
pub fn merge(parts: &[Vec<Tensor>]) -> Option<Vec<Tensor>> {
    let first = parts.first()?;
    let mut total = 0usize;
    for part in parts {
        total = total.checked_add(rows(part).filter(|_| compatible(first, part))?)?;
    }
    let stack = |(index, like): (usize, &Tensor)| {
        let pieces: Vec<&[u8]> = parts.iter().map(|part| &part[index].data[..]).collect();
        let mut shape = like.shape.clone();
        shape[0] = total;
        Tensor { datatype: like.datatype, shape, data: pieces.concat().into(), name: like.name.clone() }
    };
    Some(first.iter().enumerate().map(stack).collect())
}

/// Hands out a batch's rows from the front, without copying.
pub struct Splitter {
    rest: Vec<Tensor>,
    remaining: usize,
}

impl Splitter {
    pub fn new(tensors: Vec<Tensor>) -> Option<Self> {
        rows(&tensors).map(|remaining| Self { rest: tensors, remaining })
    }

    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The next `count` rows, or as many as are left.
    pub fn take(&mut self, count: usize) -> Vec<Tensor> {
        let count = count.min(self.remaining);
        self.remaining -= count;
        let cut = |tensor: &mut Tensor| {
            let mut shape = tensor.shape.clone();
            shape[0] = count;
            let elements: usize = shape.iter().product();
            let length = match tensor.datatype.width() {
                Some(width) => elements * width,
                None => Strings(&tensor.data).take(elements).map(|string| 4 + string.len()).sum(),
            };
            Tensor { datatype: tensor.datatype, shape, data: tensor.data.split_to(length), name: tensor.name.clone() }
        };
        self.rest.iter_mut().map(cut).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Datatype, testing};

    #[test]
    fn splitting_a_merge_returns_each_request() {
        testing::for_seeds(500, |rng| {
            let kinds: Vec<_> = (0..rng.usize(1..4)).map(|_| (testing::datatype(rng), testing::shape(rng))).collect();
            let request = |_| {
                let rows = rng.usize(1..6);
                let tensor = |(datatype, row): &(Datatype, Vec<usize>)| {
                    testing::tensor(rng, *datatype, &[&[rows], &row[..]].concat())
                };
                kinds.iter().map(tensor).collect::<Vec<_>>()
            };
            let requests: Vec<_> = (0..7).map(request).collect();

            let merged = merge(&requests).unwrap();
            for tensor in &merged {
                Tensor::new(tensor.datatype, tensor.shape.clone(), tensor.data.clone()).unwrap();
            }
            let mut splitter = Splitter::new(merged).unwrap();
            for request in &requests {
                assert_eq!(&splitter.take(rows(request).unwrap()), request);
            }
            assert_eq!(splitter.remaining(), 0);
        });
    }

    #[test]
    fn unlike_requests_are_not_merged() {
        let rng = &mut fastrand::Rng::with_seed(0);
        let mut one = |datatype, shape: &[usize]| vec![testing::tensor(rng, datatype, shape)];
        let base = one(Datatype::Fp32, &[1, 16]);
        for other in [
            one(Datatype::Fp32, &[1, 20]),
            one(Datatype::Int32, &[1, 16]),
            one(Datatype::Fp32, &[0, 16]),
            one(Datatype::Fp32, &[]),
            vec![base[0].clone().named("other")],
            vec![],
        ] {
            assert_eq!(merge(&[base.clone(), other]), None);
        }
    }
}
