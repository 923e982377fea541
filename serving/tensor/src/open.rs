//! Requests to a model that takes any inputs. A first look at one gives a signature, by which it is then read as usual.

use std::borrow::Cow;

use crate::{
    Datatype, Signature, TensorSpec,
    frame::MAX_TENSORS,
    json::{Reader, excerpt},
    request::{Result, bad},
    tensor::MAX_NAME_BYTES,
};

/// What an input is called that its request does not name.
pub const UNNAMED: &str = "input";

/// The inputs that a request has shown so far.
#[derive(Default)]
pub(crate) struct Sketch(Vec<TensorSpec>);

impl Signature {
    /// Itself, unless it is open. Then it has the inputs that `look` finds.
    pub(crate) fn for_request(&self, look: impl FnOnce(&mut Sketch) -> Result<()>) -> Result<Cow<'_, Self>> {
        if !self.open_inputs {
            return Ok(Cow::Borrowed(self));
        }
        let mut sketch = Sketch::default();
        look(&mut sketch)?;
        let (inputs, outputs) = (sketch.0, self.outputs.clone());
        Ok(Cow::Owned(Self { inputs, outputs, labels: Vec::new(), ..*self }))
    }
}

impl Sketch {
    /// One that comes again, in a further row, can turn from whole numbers to floats.
    pub fn add(&mut self, name: &str, datatype: Datatype) -> Result<&mut TensorSpec> {
        let known = self.0.iter().position(|spec| spec.name == name);
        if known.is_none() {
            check_name("input", name, self.0.len())?;
            self.0.push(TensorSpec { name: name.into(), datatype, dims: None });
        }
        let last = self.0.len() - 1;
        let spec = &mut self.0[known.unwrap_or(last)];
        if (spec.datatype, datatype) == (Datatype::Int64, Datatype::Fp32) {
            spec.datatype = datatype;
        }
        Ok(spec)
    }

    pub fn add_declared(&mut self, name: &str, datatype: &str) -> Result<()> {
        let unknown = |_| {
            let (name, datatype) = (excerpt(name.as_bytes()), excerpt(datatype.as_bytes()));
            bad!("input '{name}' needs a datatype such as FP32, INT64 or BYTES, and has '{datatype}'")
        };
        self.add(name, datatype.parse().map_err(unknown)?).map(drop)
    }

    pub fn add_guessed(&mut self, name: &str, values: &mut Reader) -> Result<()> {
        self.add(name, guess(values.raw()?)).map(drop)
    }
}

/// For a tensor that has `before` others before it.
pub(crate) fn check_name(kind: &str, name: &str, before: usize) -> Result<()> {
    match (1..=MAX_NAME_BYTES).contains(&name.len()) && before < MAX_TENSORS {
        true => Ok(()),
        false => {
            Err(bad!("a request has up to {MAX_TENSORS} {kind}s, each with a name of 1 to {MAX_NAME_BYTES} bytes"))
        }
    }
}

/// The type of JSON values that come without one.
pub(crate) fn guess(values: &[u8]) -> Datatype {
    let is_whole = |byte: &u8| byte.is_ascii_digit() || b"-[], \t\r\n".contains(byte);
    match values.iter().find(|byte| !b"[], \t\r\n".contains(byte)) {
        Some(b'"' | b'{') => Datatype::Bytes,
        Some(b't' | b'f') => Datatype::Bool,
        Some(_) if values.iter().all(is_whole) => Datatype::Int64,
        _ => Datatype::Fp32,
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use crate::{Served, Signature, oip, testing, tf_serving};

    fn open() -> Signature {
        Signature { open_inputs: true, open_outputs: true, ..Signature::default() }
    }

    fn echo(request: &[u8]) -> Result<String, String> {
        let signature = open();
        let request = oip::decode(Bytes::copy_from_slice(request), None, &signature).map_err(|it| it.0)?;
        request.wanted.names.check(&request.inputs).map_err(|it| it.0)?;
        let served = Served { name: "m", version: 1, signature: &signature, batched: false };
        Ok(String::from_utf8_lossy(&oip::encode(served, &request.wanted, &request.inputs).body).into())
    }

    #[test]
    fn a_request_names_and_types_its_own_tensors() {
        let inputs = r#""inputs":[{"data":[1],"shape":[1],"name":"b","datatype":"INT8"},
                                  {"name":"a","datatype":"bytes","shape":[],"data":"x"}]"#;
        let asking_for = |name: &str| format!(r#"{{"outputs":[{{"name":"{name}"}}],{inputs}}}"#);
        let answer = echo(asking_for("a").as_bytes()).unwrap();
        assert!(
            answer.ends_with(r#""outputs":[{"name":"a","datatype":"BYTES","shape":[],"data":["x"]}]}"#),
            "{answer}"
        );
        assert_eq!(echo(asking_for("c").as_bytes()).unwrap_err(), "unknown output 'c'; the model returned 'b', 'a'");
        assert!(echo(asking_for("a").replace("INT8", "INT7").as_bytes()).unwrap_err().contains("needs a datatype"));
        assert!(echo(asking_for("a").replace("\"b\"", "\"\"").as_bytes()).unwrap_err().contains("1 to 255 bytes"));
        testing::for_seeds(2000, |rng| drop(echo(&testing::damage(rng, asking_for("a").as_bytes()))));
    }

    #[test]
    fn values_without_a_type_get_the_narrowest_that_holds_them_all() {
        for (request, expected) in [
            (r#"{"instances": [[1, -2]]}"#, "input INT64 [1, 2]"),
            (r#"{"inputs": [[1, 2e0]]}"#, "input FP32 [1, 2]"),
            (r#"{"instances": [{"b64": "aGk="}]}"#, "input BYTES [1]"),
            (r#"{"instances": [{"x": 1, "y": true}, {"y": false, "x": NaN}]}"#, "x FP32 [2], y BOOL [2]"),
            (r#"{"inputs": {"t": ["1"], "p": {"dtype": "DT_DOUBLE", "doubleVal": [1]}}}"#, "t BYTES [1], p FP64 []"),
        ] {
            let (inputs, _) = tf_serving::decode(request.as_bytes(), &open()).unwrap();
            let each = inputs.iter().map(|it| format!("{} {} {:?}", it.name().unwrap(), it.datatype, it.shape));
            assert_eq!(each.collect::<Vec<_>>().join(", "), expected);
            testing::for_seeds(300, |rng| drop(tf_serving::decode(&testing::damage(rng, request.as_bytes()), &open())));
        }
    }
}
