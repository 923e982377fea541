use serde_json::{Value, json};

use super::*;
use crate::testing;

fn chat(more: Value) -> Request {
    let mut body = json!({"model": "m", "messages": [{"role": "user", "content": "Hi"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    decode(body.to_string().as_bytes(), Route::Chat).unwrap()
}

fn events(chunks: &[Value]) -> Vec<u8> {
    chunks.iter().map(|chunk| format!("data: {chunk}\r\n\r\n")).chain(["data:[DONE]".into()]).collect::<String>().into()
}

fn word(index: u64, text: &str) -> Value {
    json!({"choices": [{"index": index, "delta": {"content": text}}]})
}

fn with(mut chunk: Value, key: &str, value: Value) -> Value {
    chunk[key] = value;
    chunk
}

fn usage(input: u64, output: u64) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": output})
}

/// The stream arrives in pieces of `step` bytes.
fn relay(request: &Request, stream: &[u8], step: usize) -> Result<(Tokens, String), String> {
    let mut transcript = Transcript::new(request, request.most_tokens(100).output, true);
    stream.chunks(step).try_for_each(|piece| transcript.feed(piece))?;
    transcript.feed_end()?;
    let used = transcript.used();
    transcript.finish(used);
    Ok((used, String::from_utf8(transcript.out).unwrap()))
}

#[test]
fn a_server_gets_the_fields_as_written_and_no_way_round_the_maximum() {
    let body = br#"{"tools": [{"z": 1, "a": 2}], "n_predict": -1, "max_completion_tokens": 5, "max_tokens": 9, "n": 2,
                    "model": "m", "stream": null, "messages": [{"content": [{"type": "text"}, {"type": "image_url"}]}]}"#;
    let request = decode(body, Route::Chat).unwrap();
    assert_eq!(request.most_tokens(100), Tokens { input: body.len() as u64 + 128 + 1024 + 16_384, output: 10 });
    let sent = String::from_utf8(request.for_server(Dialect::LlamaCpp, 100)).unwrap();
    assert!(sent.starts_with(r#"{"tools":[{"z": 1, "a": 2}],"n":2,"messages":"#), "{sent}");
    assert!(sent.contains(r#""model":"anser","max_tokens":5,"stream":true"#) && !sent.contains("n_predict"), "{sent}");
    for dialect in [Dialect::Plain, Dialect::LlamaCpp, Dialect::Vllm] {
        let sent: Value = serde_json::from_slice(&chat(json!({})).for_server(dialect, 100)).unwrap();
        assert_eq!(sent["max_tokens"].as_u64(), (dialect != Dialect::Vllm).then_some(100));
    }
    for (prompt, count) in [("\"a\"", 1), ("[1, 2, 3]", 1), ("[[1], [2]]", 2), (r#"["a", "b", "c"]"#, 3)] {
        let body = format!(r#"{{"model": "m", "prompt": {prompt}}}"#);
        assert_eq!(decode(body.as_bytes(), Route::Completions).unwrap().most_tokens(7).output, 7 * count);
    }
    testing::for_seeds(2000, |rng| drop(decode(&testing::damage(rng, body), Route::Chat)));
}

#[test]
fn two_choices_are_counted_alike_in_each_servers_manner() {
    let timings = |output: u64| json!({"cache_n": 6, "prompt_n": 4, "predicted_n": output});
    let alone = |input, output| json!({"choices": [], "usage": usage(input, output)});
    let running = |key, count: &dyn Fn(u64) -> Value| {
        [(0, 1), (1, 1), (1, 2)].map(|(index, so_far)| with(word(index, "a"), key, count(so_far))).to_vec()
    };
    let llama = [running("timings", &timings), vec![alone(10, 1), alone(10, 2)]].concat();
    let vllm = [running("usage", &|output| usage(10, output)), vec![alone(10, 3)]].concat();
    let plain = [word(0, "a"), word(1, "a"), word(1, "a"), alone(10, 3)].to_vec();
    for stream in [llama, vllm, plain] {
        for step in [1, 7, 10_000] {
            let (used, out) = relay(&chat(json!({"n": 2, "stream": true})), &events(&stream), step).unwrap();
            assert_eq!(used, Tokens { input: 10, output: 3 });
            assert_eq!((out.matches("data: ").count(), out.contains("usage") || out.contains("timings")), (4, false));
        }
    }
}

#[test]
fn chunks_join_into_the_reply_that_the_server_would_have_given() {
    let call = |more: Value| json!({"choices": [{"index": 0, "delta": {"role": "assistant", "tool_calls": [more]}}]});
    let stream = events(&[
        call(json!({"index": 0, "id": "a", "type": "function", "function": {"name": "f", "arguments": "{"}})),
        call(json!({"index": 1, "id": "b", "type": "function", "function": {"name": "g", "arguments": ""}})),
        call(json!({"index": 0, "id": "a", "function": {"arguments": "}"}})),
        json!({"id": "c", "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}], "usage": usage(5, 9)}),
    ]);
    let calls = json!([
        {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}},
        {"id": "b", "type": "function", "function": {"name": "g", "arguments": ""}},
    ]);
    let message = json!({"role": "assistant", "content": null, "tool_calls": calls});
    let expected = json!({
        "id": "c", "model": "m", "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 5, "completion_tokens": 9, "total_tokens": 14},
    });
    let request = chat(json!({}));
    assert_eq!(relay(&request, &stream, 3).unwrap().1.parse::<Value>().unwrap(), expected);

    let mut unstreamed = Transcript::new(&request, 100, false);
    unstreamed.feed(expected.to_string().as_bytes()).and_then(|()| unstreamed.feed_end()).unwrap();
    unstreamed.finish(unstreamed.used());
    assert_eq!(serde_json::from_slice::<Value>(&unstreamed.out).unwrap(), expected);
    testing::for_seeds(2000, |rng| drop(relay(&request, &testing::damage(rng, &stream), 50)));
}

#[test]
fn a_stream_is_cut_at_its_maximum_and_one_that_breaks_off_is_an_error() {
    let (request, stream) = (chat(json!({"max_tokens": 2})), events(&["a", "b", "c", "d"].map(|text| word(0, text))));
    let (used, out) = relay(&request, &stream, 1000).unwrap();
    let choice = &out.parse::<Value>().unwrap()["choices"][0];
    assert_eq!(
        (used.output, &choice["message"]["content"], &choice["finish_reason"]),
        (2, &json!("ab"), &json!("length"))
    );

    let first = &stream[..stream.iter().position(|&byte| byte == b'\n').unwrap()];
    assert_eq!(relay(&request, first, 1000).unwrap_err(), "its stream has broken off");
    assert_eq!(relay(&request, &events(&[json!({"error": {"message": "no\nroom"}})]), 9).unwrap_err(), "no room");
}

#[test]
fn a_server_cannot_make_us_keep_what_is_not_counted() {
    let bloat = Value::from(vec![json!({"": 0}); 1000]);
    let chunk = json!({"id": "c", "extra": bloat, "usage": {"extra": bloat}, "choices": [{"delta": {"content": "a"}}]});
    let reply: Value = relay(&chat(json!({})), &events(&[chunk]), 1000).unwrap().1.parse().unwrap();
    assert_eq!((&reply["id"], &reply["extra"], &reply["usage"]["extra"]), (&json!("c"), &Value::Null, &Value::Null));

    let mut unended = Transcript::new(&chat(json!({})), 100, true);
    unended.feed(&[b'x'; 5000]).unwrap();
    assert_eq!(unended.grown_bytes, 5000);
    let many = json!({"model": "m", "n": 128, "prompt": vec!["a"; 17]}).to_string();
    assert!(decode(many.as_bytes(), Route::Completions).unwrap_err().0.contains("2048"));
}
