//! The bodies of a vector index's writes and searches. Whether their values suit an index is for it to say.

use crate::{
    Datatype,
    json::{Reader, Values, read_base64},
    request::{Result, bad},
};

const MAX_ENTRIES: usize = 10_000;
const MAX_QUERIES: usize = 1000;

/// It has a vector, a text or both.
#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    pub id: String,
    pub vector: Option<Vec<f32>>,
    pub text: Option<String>,
    /// As JSON.
    pub metadata: Option<Vec<u8>>,
}

/// It has a vector or a text.
#[derive(Debug, Default, PartialEq)]
pub struct Search {
    pub vector: Option<Vec<f32>>,
    pub text: Option<String>,
    pub k: Option<usize>,
    /// As JSON.
    pub filter: Option<Vec<u8>>,
    pub expansion: Option<usize>,
}

pub fn decode_write(body: &[u8]) -> Result<Vec<Entry>> {
    decode_list(body, "vectors", MAX_ENTRIES, |reader, position| {
        let mut entry = Entry::default();
        match read_entry(reader, &mut entry) {
            Ok(()) => Ok(entry),
            Err(fault) => Err(bad!("{}: {fault}", name_entry(position, &entry.id))),
        }
    })
}

pub fn decode_search(body: &[u8]) -> Result<Search> {
    let mut reader = Reader::new(body);
    let search = read_search(&mut reader)?;
    reader.end().map(|()| search)
}

pub fn decode_batch(body: &[u8]) -> Result<Vec<Search>> {
    decode_list(body, "queries", MAX_QUERIES, |reader, position| {
        read_search(reader).map_err(|fault| bad!("queries[{position}]: {fault}"))
    })
}

/// For a refusal.
pub fn name_entry(position: usize, id: &str) -> String {
    match id {
        "" => format!("vectors[{position}]"),
        _ => format!("vectors[{position}], with the id {:?}", &id[..id.floor_char_boundary(140)]),
    }
}

fn decode_list<T>(
    body: &[u8],
    name: &str,
    most: usize,
    read: impl Fn(&mut Reader, usize) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut reader, mut items) = (Reader::new(body), Vec::new());
    let miscounted = || bad!("'{name}' must be a list of 1 to {most} items");
    reader.object(|reader, key| match key == name {
        true => reader.array(|reader| match items.len() {
            position if position < most => read(reader, position).map(|item| items.push(item)),
            _ => Err(miscounted()),
        }),
        false => Err(unknown(key, name)),
    })?;
    reader.end()?;
    if items.is_empty() { Err(miscounted()) } else { Ok(items) }
}

fn read_entry(reader: &mut Reader, entry: &mut Entry) -> Result<()> {
    reader.object(|reader, key| match key {
        "id" => reader.string().map(|id| entry.id = id.into()).map_err(|fault| bad!("'id' is not valid: {fault}")),
        "vector" | "vector_base64" => read_vector(reader, key, &mut entry.vector),
        "text" => reader.string().map(|text| entry.text = Some(text.into())),
        "metadata" => reader.raw().map(|json| entry.metadata = Some(json.into())),
        _ => Err(unknown(key, "id, vector, vector_base64, text or metadata")),
    })?;
    if entry.vector.is_none() && entry.text.is_none() { Err(bad!("it needs a 'vector' or a 'text'")) } else { Ok(()) }
}

fn read_search(reader: &mut Reader) -> Result<Search> {
    let mut search = Search::default();
    reader.object(|reader, key| match key {
        "vector" | "vector_base64" => read_vector(reader, key, &mut search.vector),
        "text" => reader.string().map(|text| search.text = Some(text.into())),
        "k" => reader.integer("'k' as a whole number").map(|k| search.k = Some(k)),
        "filter" => reader.raw().map(|json| search.filter = Some(json.into())),
        "expansion" => reader.integer("'expansion' as a whole number").map(|count| search.expansion = Some(count)),
        _ => Err(unknown(key, "vector, vector_base64, text, k, filter or expansion")),
    })?;
    match search.vector.is_some() != search.text.is_some() {
        true => Ok(search),
        false => Err(bad!("a search needs either a 'vector' or a 'text'")),
    }
}

fn read_vector(reader: &mut Reader, key: &str, vector: &mut Option<Vec<f32>>) -> Result<()> {
    let bytes = if key == "vector" { read_numbers(reader) } else { read_base64(reader) };
    let bytes = bytes.map_err(|fault| bad!("'{key}' is not valid: {fault}"))?;
    let (values, []) = bytes.as_chunks() else { return Err(bad!("'{key}' must hold four bytes for each value")) };
    match vector.replace(values.iter().copied().map(f32::from_le_bytes).collect()) {
        Some(_) => Err(bad!("it has two vectors")),
        None => Ok(()),
    }
}

fn read_numbers(reader: &mut Reader) -> Result<Vec<u8>> {
    let values = Values::read(reader, Datatype::Fp32)?;
    if values.nesting().len() == 1 { Ok(values.into_bytes()) } else { Err(bad!("expected one flat list of numbers")) }
}

fn unknown(key: &str, known: &str) -> crate::BadRequest {
    bad!("unknown field '{key:.80}'; expected {known}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    const WRITE: &[u8] = br#"{"vectors": [
        {"id": "a", "vector": [1, -2e0], "metadata":{"n": [1]}, "text": null},
        {"vector_base64": "AACAPwAAAMA=", "id": "b", "text": "words"}]}"#;

    #[test]
    fn numbers_and_base64_give_the_same_vector() {
        let entry = |id: &str| Entry { id: id.into(), vector: Some(vec![1.0, -2.0]), ..Entry::default() };
        let first = Entry { metadata: Some(br#"{"n": [1]}"#.into()), ..entry("a") };

        assert_eq!(decode_write(WRITE), Ok(vec![first, Entry { text: Some("words".into()), ..entry("b") }]));
    }

    #[test]
    fn a_refusal_names_the_item() {
        for (item, words) in [
            (r#"{"id": "b", "vector": [1, null]}"#, r#"vectors[1], with the id "b": 'vector' is not valid"#),
            (r#"{"vector": [[1]], "id": "b"}"#, "vectors[1]: 'vector' is not valid: expected one flat list"),
            (r#"{"id": "b", "vector_base64": "AAA="}"#, "four bytes for each value"),
            (r#"{"id": "b", "vector": [1], "vector_base64": "AAAAAA=="}"#, "two vectors"),
            (r#"{"id": "b", "values": [1]}"#, "unknown field 'values'"),
            (r#"{"id": 7, "text": "a"}"#, "'id' is not valid: expected a string"),
            (r#"{"id": "b"}"#, "needs a 'vector' or a 'text'"),
        ] {
            let body = format!(r#"{{"vectors": [{{"id": "a", "text": "a"}}, {item}]}}"#);
            let message = decode_write(body.as_bytes()).unwrap_err().0;
            assert!(message.contains(words), "{message}");
        }
    }

    #[test]
    fn damaged_bodies_are_refused_without_a_panic() {
        let mut refused = 0;
        testing::for_seeds(3000, |rng| refused += usize::from(decode_write(&testing::damage(rng, WRITE)).is_err()));
        assert!(refused > 1500, "only {refused} were refused");
    }
}
