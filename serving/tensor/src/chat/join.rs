//! Making a whole choice of its chunks.

use serde_json::{Value, json};

use super::Route;

/// Fields that a server may repeat, whose text does not add up.
const NAMES: [&str; 6] = ["role", "id", "type", "name", "finish_reason", "stop_reason"];
/// How far back a tool call can be continued. More would let a server make the search slow.
const MAX_OPEN_CALLS: usize = 256;
/// The least that a JSON object takes up.
const OBJECT_BYTES: usize = 640;

/// Returns about how much memory that has added.
pub(super) fn add(whole: &mut Value, key: &str, more: Value) -> usize {
    match (whole, more) {
        (_, Value::Null) => 0,
        (Value::String(text), Value::String(more)) if !NAMES.contains(&key) => {
            text.push_str(&more);
            more.len()
        }
        (Value::Object(fields), Value::Object(more)) => {
            let add_field = |(key, more): (String, Value)| match fields.get_mut(&key) {
                Some(known) => add(known, &key, more),
                None => (footprint(&more) + key.len() + size_of::<(String, Value)>(), fields.insert(key, more)).0,
            };
            more.into_iter().map(add_field).sum()
        }
        (Value::Array(items), Value::Array(more)) => {
            let add_item = |more: Value| {
                let mut open = items.iter_mut().rev().take(MAX_OPEN_CALLS);
                match more["index"].as_u64().and_then(|index| open.find(|known| known["index"] == index)) {
                    Some(known) => add(known, "", more),
                    None => (footprint(&more), items.push(more)).0,
                }
            };
            more.into_iter().map(add_item).sum()
        }
        (whole, more) => {
            let old = std::mem::replace(whole, more);
            footprint(whole).saturating_sub(footprint(&old))
        }
    }
}

pub(super) fn footprint(value: &Value) -> usize {
    let within = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(footprint).sum(),
        Value::Object(fields) => OBJECT_BYTES + fields.iter().map(|(key, it)| key.len() + footprint(it)).sum::<usize>(),
        _ => 0,
    };
    size_of::<Value>() + within
}

/// From the form of a chunk to that of a reply.
pub(super) fn close(route: Route, mut choice: Value) -> Value {
    let Some(fields) = choice.as_object_mut().filter(|_| route == Route::Chat) else { return choice };
    let mut message = json!({"role": "assistant", "content": null});
    add(&mut message, "", fields.remove("delta").unwrap_or_default());
    for call in calls_in(&mut message).filter_map(Value::as_object_mut) {
        call.remove("index");
    }
    fields.insert("message".into(), message);
    choice
}

/// And back, for a server that does not stream.
pub(super) fn open(choice: &mut Value) {
    let Some(fields) = choice.as_object_mut() else { return };
    let Some(mut message) = fields.remove("message") else { return };
    for (index, call) in calls_in(&mut message).filter_map(Value::as_object_mut).enumerate() {
        call.insert("index".into(), index.into());
    }
    fields.insert("delta".into(), message);
}

fn calls_in(message: &mut Value) -> impl Iterator<Item = &mut Value> {
    message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten()
}
