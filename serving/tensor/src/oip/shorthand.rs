//! Requests as people type them: `{"x": [[1, 2]]}`, or for a model with one input just `[[1, 2]]`.

use crate::{
    json::{Reader, excerpt, list, write_integer, write_string},
    open,
    request::{Result, bad},
};

/// What the model's metadata says about an input.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub name: &'a str,
    pub datatype: &'a str,
    pub rank: usize,
}

/// Makes a request of the protocol from `text`, unless it is one already. The values are copied as typed.
///
/// A model that lists no inputs is taken to accept any.
pub fn expand(text: &[u8], inputs: &[Input]) -> Result<Vec<u8>> {
    let (mut reader, mut given) = (Reader::new(text), Vec::new());
    match (reader.peek(), inputs) {
        (Some(b'{'), _) => reader.object(|reader, key| reader.raw().map(|data| given.push((key.to_owned(), data))))?,
        (_, [only]) => given.push((only.name.to_owned(), reader.raw()?)),
        (_, []) => given.push((open::UNNAMED.to_owned(), reader.raw()?)),
        _ => return Err(bad!("give an object with a value for each input: {}", names(inputs))),
    }
    reader.end()?;
    let holds_objects = |data: &[u8]| data.iter().find(|byte| !b"[ \t\r\n".contains(byte)) == Some(&b'{');
    if given.iter().any(|(key, data)| key == "inputs" && holds_objects(data)) {
        return Ok(text.to_vec());
    }

    let mut tensors = Vec::new();
    for &(ref key, data) in &given {
        let unknown = || bad!("unknown input '{}'; the model's inputs are {}", excerpt(key.as_bytes()), names(inputs));
        let guessed = || inputs.is_empty().then(|| Input { name: key, datatype: open::guess(data).name(), rank: 0 });
        let input = inputs.iter().copied().find(|input| input.name == key).or_else(guessed).ok_or_else(unknown)?;
        let mut shape = Vec::new();
        measure(&mut Reader::new(data), &mut shape)?;
        // One row may be given without the brackets of its batch.
        if shape.len() + 1 == input.rank {
            shape.insert(0, 1);
        }
        tensors.push((input, shape, data));
    }
    let mut request = br#"{"inputs":"#.to_vec();
    list(&mut request, tensors.into_iter(), |out, (input, shape, data)| {
        out.extend_from_slice(br#"{"name":"#);
        write_string(out, input.name);
        out.extend_from_slice(br#","datatype":"#);
        write_string(out, input.datatype);
        out.extend_from_slice(br#","shape":"#);
        list(out, shape.into_iter(), write_integer);
        out.extend_from_slice(br#","data":"#);
        out.extend_from_slice(data);
        out.push(b'}');
    });
    request.push(b'}');
    Ok(request)
}

/// Follows the first element of each array. The server checks that the others match it.
fn measure(reader: &mut Reader, shape: &mut Vec<usize>) -> Result<()> {
    if reader.peek() != Some(b'[') {
        return reader.skip();
    }
    let axis = shape.len();
    shape.push(0);
    reader.array(|reader| {
        shape[axis] += 1;
        if shape[axis] == 1 { measure(reader, shape) } else { reader.skip() }
    })
}

fn names(inputs: &[Input]) -> String {
    inputs.iter().map(|input| format!("'{}'", input.name)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_type_a_row_is_the_same_request() {
        let inputs = [Input { name: "inputs", datatype: "FP32", rank: 2 }];
        let expanded = |text: &str| expand(text.as_bytes(), &inputs).map(|bytes| String::from_utf8(bytes).unwrap());
        let request =
            |data| format!(r#"{{"inputs":[{{"name":"inputs","datatype":"FP32","shape":[1,2],"data":{data}}}]}}"#);

        assert_eq!(expanded("[[1,NaN]]"), Ok(request("[[1,NaN]]")));
        assert_eq!(expanded("[1,NaN]\n"), Ok(request("[1,NaN]")));
        assert_eq!(expanded(r#"{"inputs": [[1,NaN]]}"#), Ok(request("[[1,NaN]]")));
        assert_eq!(expanded(&request("[1,2]")), Ok(request("[1,2]")));
        assert_eq!(expanded(r#"{"x": [1]}"#), Err(bad!("unknown input 'x'; the model's inputs are 'inputs'")));
    }
}
