//! The bodies of OpenAI's `/embeddings`.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    Datatype, Tensor,
    json::{Reader, list, write_flat, write_integer, write_string},
    push_string,
    request::{Result, bad},
    text::IDS_MARK,
};

const MAX_INPUTS: usize = 2048;

#[derive(Debug, PartialEq)]
pub struct Request {
    pub model: String,
    pub texts: Tensor,
    pub form: Form,
}

/// How the vectors are to be returned.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Form {
    pub base64: bool,
    /// Cut each vector to this length, and normalise it again.
    pub dimensions: Option<usize>,
}

pub fn decode(body: &[u8]) -> Result<Request> {
    let (mut reader, mut model, mut texts, mut form) = (Reader::new(body), None, None, Form::default());
    reader.object(|reader, key| match key {
        "model" => reader.string().map(|name| model = Some(name.into_owned())),
        "input" => {
            read_input(reader).map(|given| texts = Some(given)).map_err(|error| bad!("'input' is not valid: {error}"))
        }
        "dimensions" => reader.integer("'dimensions' as a whole number").map(|count| form.dimensions = Some(count)),
        "encoding_format" => is_base64(&reader.string()?).map(|base64| form.base64 = base64),
        _ => reader.skip(),
    })?;
    reader.end()?;
    let missing = |field| bad!("the request has no '{field}'");
    Ok(Request { model: model.ok_or_else(|| missing("model"))?, texts: texts.ok_or_else(|| missing("input"))?, form })
}

fn is_base64(format: &str) -> Result<bool> {
    match format {
        "float" => Ok(false),
        "base64" => Ok(true),
        _ => Err(bad!("'encoding_format' must be 'float' or 'base64'")),
    }
}

/// A text, a list of token ids, or a list of either.
fn read_input(reader: &mut Reader) -> Result<Tensor> {
    let (mut data, mut count) = (Vec::new(), 0);
    let is_list = reader.first_element().is_some_and(|mut first| matches!(first.peek(), Some(b'"' | b'[')));
    let mut passage = |reader: &mut Reader| {
        count += 1;
        if count > MAX_INPUTS {
            return Err(bad!("it has more than {MAX_INPUTS} items"));
        }
        let mut ids = vec![IDS_MARK];
        let (element, least) = match reader.peek() {
            Some(b'[') => {
                reader.array(|reader| reader.integer("a token id").map(|id: u32| ids.extend(id.to_le_bytes())))?;
                (ids, 2)
            }
            _ => (reader.string()?.into_owned().into_bytes(), 1),
        };
        (element.len() >= least).then(|| push_string(&mut data, &element)).ok_or_else(|| bad!("item {count} is empty"))
    };
    if is_list { reader.array(&mut passage) } else { passage(reader) }?;
    Ok(Tensor::unchecked(Datatype::Bytes, [count][..].into(), data.into()))
}

/// `vectors` is FP32, with a row for each text.
pub fn encode(model: &str, vectors: &Tensor, Form { base64, dimensions }: Form, tokens: u64) -> Vec<u8> {
    let width = vectors.shape.last().copied().unwrap_or(0);
    let mut body = br#"{"object":"list","data":"#.to_vec();
    list(&mut body, vectors.data.chunks((4 * width).max(1)).enumerate(), |out, (index, row)| {
        let data = match dimensions {
            Some(length) if length < width => shortened(row, length).into(),
            _ => vectors.data.slice_ref(row),
        };
        out.extend_from_slice(br#"{"object":"embedding","index":"#);
        write_integer(out, index);
        out.extend_from_slice(br#","embedding":"#);
        match base64 {
            true => write_string(out, &BASE64_STANDARD.encode(data)),
            false => write_flat(&Tensor::unchecked(Datatype::Fp32, [data.len() / 4][..].into(), data), out),
        }
        out.push(b'}');
    });
    body.extend_from_slice(br#","model":"#);
    write_string(&mut body, model);
    body.extend_from_slice(format!(r#","usage":{{"prompt_tokens":{tokens},"total_tokens":{tokens}}}}}"#).as_bytes());
    body
}

fn shortened(row: &[u8], length: usize) -> Vec<u8> {
    let mut vector: Vec<_> = row.as_chunks().0.iter().take(length).copied().map(f32::from_le_bytes).collect();
    normalise(&mut vector);
    vector.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// Scales a vector to a length of 1. A vector of zeros stays as it is.
pub fn normalise(vector: &mut [f32]) {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
    vector.iter_mut().for_each(|x| *x /= length);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_input_becomes_its_passages() {
        let passages = |input: &str| {
            let request =
                decode(format!(r#"{{"model": "m", "input": {input}}}"#).as_bytes()).map_err(|error| error.0)?;
            Ok(request.texts.strings().map(<[u8]>::to_vec).collect::<Vec<_>>())
        };
        assert_eq!(passages(r#""é""#), Ok(vec!["é".into()]));
        assert_eq!(passages(r#"["a", "b"]"#), Ok(vec!["a".into(), "b".into()]));
        assert_eq!(passages("[1, 2]"), Ok(vec![vec![IDS_MARK, 1, 0, 0, 0, 2, 0, 0, 0]]));
        assert_eq!(passages("[[1], [2]]"), Ok(vec![vec![IDS_MARK, 1, 0, 0, 0], vec![IDS_MARK, 2, 0, 0, 0]]));
        for (input, item) in [("[]", 1), (r#""""#, 1), (r#"["a", ""]"#, 2), ("[[1], []]", 2)] {
            assert_eq!(passages(input), Err(format!("'input' is not valid: item {item} is empty")));
        }
    }

    #[test]
    fn base64_is_of_little_endian_floats_and_a_shortened_vector_has_length_one() {
        let vectors =
            Tensor::new(Datatype::Fp32, [1, 2][..].into(), [1f32, -2.0].map(f32::to_le_bytes).concat().into()).unwrap();
        let encoded = |form| String::from_utf8(encode("m", &vectors, form, 3)).unwrap();
        assert!(encoded(Form { base64: true, dimensions: None }).contains(r#""embedding":"AACAPwAAAMA=""#));
        assert!(encoded(Form { base64: false, dimensions: Some(1) }).contains(r#""embedding":[1.0]"#));
    }
}
