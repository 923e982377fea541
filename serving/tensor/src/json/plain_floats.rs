//! The common case of a tensor in JSON, `0.0,0.25,-1.5,`, at a third of a general parser's cost.

const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
/// The bits that an `f64` has beyond those of an `f32`, and their value halfway between two of those.
const EXTRA_BITS: u64 = (1 << 29) - 1;
const HALFWAY: u64 = 1 << 28;

/// Appends the FP32 values of the short decimals at the start of `text`, each with its comma. Returns the bytes used.
pub fn read(text: &[u8], data: &mut Vec<u8>) -> usize {
    let mut rest = text;
    while let Some((value, more)) = decimal(rest) {
        data.extend_from_slice(&value.to_le_bytes());
        rest = more;
    }
    text.len() - rest.len()
}

#[inline]
fn decimal(text: &[u8]) -> Option<(f32, &[u8])> {
    let text = text.strip_prefix(b" ").unwrap_or(text);
    if let Some(rest) = text.strip_prefix(b"0.0,") {
        return Some((0.0, rest));
    }
    let unsigned = text.strip_prefix(b"-");
    let mut digits = 0;
    let (whole, rest) = more_digits(unsigned.unwrap_or(text), &mut digits);
    let (decimals, rest) = rest.strip_prefix(b".").map_or((0, rest), |rest| more_digits(rest, &mut digits));
    let rest = rest.strip_prefix(b",").filter(|_| whole > 0 && whole + decimals < POWERS_OF_TEN.len())?;
    // Both are exact, so the quotient is rightly rounded. Rounding it again can go wrong only from halfway.
    let wide = digits as i64 as f64 / POWERS_OF_TEN[decimals];
    (wide.to_bits() & EXTRA_BITS != HALFWAY).then(|| (if unsigned.is_some() { -wide } else { wide } as f32, rest))
}

#[inline]
fn more_digits<'a>(text: &'a [u8], digits: &mut u64) -> (usize, &'a [u8]) {
    let mut count = 0;
    while let Some(digit) = text.get(count).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10) {
        *digits = digits.wrapping_mul(10).wrapping_add(digit.into());
        count += 1;
    }
    (count, &text[count..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_the_standard_library_does_or_leaves_it() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(0), 0);
        let mut random = || {
            let [whole, decimals] =
                [1..10, 1..10].map(|count| (0..rng.usize(count)).map(|_| rng.digit(10)).collect::<String>());
            format!("{}{whole}.{decimals}", if rng.bool() { "-" } else { "" })
        };
        let edges =
            ["0.0", "-0.0", "7", "16777217", "16777217.0000001", "1e3", "NaN", "-", ".5", "1.5x"].map(String::from);
        for text in edges.into_iter().chain((0..100_000).map(|_| random())) {
            let mut data = Vec::new();
            if read(format!("{text},1]").as_bytes(), &mut data) > 0 {
                assert_eq!(data, text.parse::<f32>().unwrap().to_le_bytes(), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 80_000, "{taken}");
    }
}
