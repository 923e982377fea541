//! From a tag for each token to the stretches of a text that are entities.

use std::ops::Range;

use serde_json::{Value, json};
use tokenizers::Encoding;

use super::likeliest;

/// A word, or an entity made of words.
#[derive(Debug, PartialEq)]
struct Stretch<'a> {
    tag: &'a str,
    characters: Range<usize>,
    scores: Vec<f32>,
}

/// As JSON. `probabilities` has a row for each token, and a word has the tag of its first.
pub fn describe(text: &str, tokens: &Encoding, probabilities: &[f32], labels: &[String]) -> String {
    let (mut words, mut last) = (Vec::<Stretch>::new(), None);
    for ((&word, &(start, end)), row) in
        tokens.get_word_ids().iter().zip(tokens.get_offsets()).zip(probabilities.chunks(labels.len()))
    {
        match (word, words.last_mut()) {
            (None, _) => {}
            (word, Some(same)) if word == last => same.characters.end = end,
            _ => {
                let (class, score) = likeliest(row);
                words.push(Stretch { tag: &labels[class], characters: start..end, scores: vec![score] });
            }
        }
        last = word;
    }
    let characters: Vec<char> = text.chars().collect();
    let entity = |Stretch { tag, characters: span, scores }| {
        let text: String = characters.get(span.clone()).unwrap_or_default().iter().collect();
        // Further digits would differ with the other rows of a batch.
        let score = (f64::from(scores.iter().sum::<f32>()) / scores.len() as f64 * 1e3).round() / 1e3;
        json!({"label": tag, "start": span.start, "end": span.end, "text": text, "score": score})
    };
    Value::from_iter(join(words).into_iter().map(entity)).to_string()
}

/// `O` is outside, `B-X` begins an entity, and `I-X` or a bare `X` goes on with one of its type or else begins one.
fn join(words: Vec<Stretch>) -> Vec<Stretch> {
    let (mut entities, mut is_open) = (Vec::<Stretch>::new(), false);
    for word in words {
        let (begins, is_outside) = (word.tag.starts_with("B-"), word.tag == "O");
        let tag = word.tag.strip_prefix("B-").or(word.tag.strip_prefix("I-")).unwrap_or(word.tag);
        match entities.last_mut().filter(|entity| is_open && !begins && entity.tag == tag) {
            _ if is_outside => {}
            Some(entity) => {
                entity.characters.end = word.characters.end;
                entity.scores.extend(word.scores);
            }
            None => entities.push(Stretch { tag, ..word }),
        }
        is_open = !is_outside;
    }
    entities
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_join_by_their_tags() {
        let tags = ["I-A", "I-A", "B-A", "A", "I-B", "O", "I-B"].into_iter().enumerate();
        let words = tags.map(|(at, tag)| Stretch { tag, characters: at..at + 1, scores: vec![1.0] }).collect();
        let found: Vec<_> = join(words).into_iter().map(|it| (it.tag, it.characters)).collect();
        assert_eq!(found, [("A", 0..2), ("A", 2..4), ("B", 4..5), ("B", 6..7)]);
    }
}
