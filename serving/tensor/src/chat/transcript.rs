//! From a server's reply to the client's. Errors say what is wrong with the server's.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{Request, Route, Tokens, join, tally::Tally};

/// Of one event, or of a reply that is no stream. Parsed, it can take a hundred times as much for a moment.
const MAX_EVENT_BYTES: usize = 1 << 20;
/// What is kept of a chunk, beside its choices, and of its usage.
const MAX_KEPT_BYTES: usize = 8 << 10;

type Result<T> = std::result::Result<T, String>;

pub struct Transcript {
    route: Route,
    model: String,
    streams: bool,
    wants_usage: bool,
    /// For each prompt, and in all.
    choices: u64,
    all_choices: u64,
    request_bytes: usize,
    most_output: u64,

    is_event_stream: bool,
    /// What has come of the present line, and of the present event.
    line: Vec<u8>,
    data: Vec<u8>,
    most_buffered: usize,
    /// The latest chunk, less its choices and counts.
    head: Map<String, Value>,
    usage: Value,
    tally: Tally,
    ended: BTreeSet<u64>,
    joined: BTreeMap<u64, Value>,
    is_done: bool,
    is_cut: bool,

    /// What is ready for the client.
    pub out: Vec<u8>,
    /// Memory that it has taken since this was last reset.
    pub grown_bytes: usize,
}

impl Transcript {
    pub fn new(request: &Request, most_output: u64, is_event_stream: bool) -> Self {
        let (line, data, head, usage, tally, ended, joined, out) = Default::default();
        Self {
            route: request.route,
            model: request.model.clone(),
            streams: request.streams,
            wants_usage: request.wants_usage,
            choices: request.choices,
            all_choices: request.choices * request.prompts,
            request_bytes: request.size_bytes,
            most_output,
            is_event_stream,
            line,
            data,
            most_buffered: 0,
            head,
            usage,
            tally,
            ended,
            joined,
            is_done: false,
            is_cut: false,
            out,
            grown_bytes: 0,
        }
    }

    /// Whether the server has said that it has no more.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Whether it has gone past its maximum, so that nothing more is taken.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub fn used(&self) -> Tokens {
        let used = self.tally.used(self.request_bytes);
        Tokens { output: if self.is_cut { used.output.min(self.most_output) } else { used.output }, ..used }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            let buffered = self.line.len() + self.data.len();
            self.grown_bytes += buffered.saturating_sub(self.most_buffered);
            self.most_buffered = self.most_buffered.max(buffered);
            if buffered > MAX_EVENT_BYTES {
                return Err(format!("it has sent a message of over {MAX_EVENT_BYTES} bytes"));
            }
            if self.is_event_stream && piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    /// Call it when the server's reply has ended. It fails unless that was whole.
    pub fn feed_end(&mut self) -> Result<()> {
        if !self.is_event_stream {
            let mut reply = parse(&std::mem::take(&mut self.line))?;
            reply.get_mut("choices").and_then(Value::as_array_mut).into_iter().flatten().for_each(join::open);
            return self.take_chunk(reply);
        }
        self.feed(b"\n\n")?;
        let is_whole = self.is_done || self.is_cut || self.ended.len() as u64 == self.all_choices;
        is_whole.then_some(()).ok_or_else(|| "its stream has broken off".into())
    }

    fn end_line(&mut self) -> Result<()> {
        let line = std::mem::take(&mut self.line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
        }
        if !line.trim_ascii().is_empty() {
            return Ok(());
        }
        match std::mem::take(&mut self.data).trim_ascii() {
            data if data.is_empty() || self.is_done || self.is_cut => {}
            b"[DONE]" => self.is_done = true,
            data => self.take_chunk(parse(data)?)?,
        }
        Ok(())
    }

    fn take_chunk(&mut self, mut chunk: Map<String, Value>) -> Result<()> {
        let [usage, timings, choices] =
            ["usage", "timings", "choices"].map(|key| chunk.remove(key).unwrap_or_default());
        let choices = match choices {
            Value::Array(choices) if choices.iter().all(Value::is_object) => choices,
            Value::Null if self.is_event_stream => Vec::new(),
            _ => return Err("its reply has no list of choices".into()),
        };
        let index_of = |choice: &Value| choice["index"].as_u64().unwrap_or(0);
        if choices.iter().any(|choice| index_of(choice) >= self.all_choices) {
            return Err("it has sent more choices than were asked for".into());
        }
        match (Tokens::in_chunk(&usage, &timings), &choices[..]) {
            (Some(so_far), [only]) => self.tally.count_choice(index_of(only) / self.choices, index_of(only), so_far),
            (Some(total), _) => self.tally.count_total(total),
            (None, _) => {}
        }
        if usage.is_object() && join::footprint(&usage) <= MAX_KEPT_BYTES {
            self.usage = usage;
        }
        chunk.insert("model".into(), self.model.clone().into());
        self.head = chunk;

        let has_content = choices.iter().filter(|it| has_content(it)).inspect(|_| self.tally.count_piece()).count() > 0;
        let produced = self.used().output.max(self.tally.pieces());
        self.is_cut = has_content && self.is_event_stream && produced > self.most_output;
        if !self.is_cut {
            self.ended.extend(choices.iter().filter(|choice| choice["finish_reason"].is_string()).map(index_of));
            self.pass_on(choices);
        }
        let mut room = MAX_KEPT_BYTES;
        self.head.retain(|key, it| room.checked_sub(key.len() + join::footprint(it)).map(|left| room = left).is_some());
        self.head.insert("model".into(), self.model.clone().into());
        Ok(())
    }

    fn pass_on(&mut self, choices: Vec<Value>) {
        if self.streams {
            if !choices.is_empty() {
                self.write(choices, None);
            }
            return;
        }
        for choice in choices {
            let whole = self.joined.entry(choice["index"].as_u64().unwrap_or(0)).or_default();
            self.grown_bytes += join::add(whole, "", choice);
        }
    }

    /// Ends the client's reply, with the tokens that it is billed for.
    pub fn finish(&mut self, billed: Tokens) {
        let nothing = if self.route == Route::Chat { ("delta", json!({})) } else { ("text", json!("")) };
        let unended = (0..self.all_choices).filter(|index| !self.is_done && !self.ended.contains(index));
        let unended = unended.filter(|_| self.is_event_stream);
        self.pass_on(unended.map(|it| json!({"index": it, nothing.0: nothing.1, "finish_reason": "length"})).collect());

        let (mut usage, Tokens { input, output }) = (self.usage.take(), billed);
        join::add(
            &mut usage,
            "",
            json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}),
        );
        if !self.streams {
            let choices = std::mem::take(&mut self.joined).into_values().map(|it| join::close(self.route, it));
            return self.write(choices.collect(), Some(usage));
        }
        if self.wants_usage {
            self.write(Vec::new(), Some(usage));
        }
        self.out.extend_from_slice(b"data: [DONE]\n\n");
    }

    fn write(&mut self, choices: Vec<Value>, usage: Option<Value>) {
        let object = match (self.route, self.streams) {
            (Route::Chat, true) => "chat.completion.chunk",
            (Route::Chat, false) => "chat.completion",
            (Route::Completions, _) => "text_completion",
        };
        let mut message = self.head.clone();
        message.extend([("object".into(), object.into()), ("choices".into(), choices.into())]);
        message.extend(usage.map(|usage| ("usage".into(), usage)));
        let (before, after) = if self.streams { ("data: ", "\n\n") } else { ("", "") };
        self.out.extend(format!("{before}{}{after}", Value::from(message)).bytes());
    }
}

fn parse(json: &[u8]) -> Result<Map<String, Value>> {
    match serde_json::from_slice::<Map<_, _>>(json) {
        Ok(chunk) if chunk.get("error").is_some_and(|error| !error.is_null()) => Err(error_message(json)),
        Ok(chunk) => Ok(chunk),
        Err(error) => Err(format!("its reply is not a JSON object: {error:.200}", error = error.to_string())),
    }
}

fn has_content(choice: &Value) -> bool {
    let is_something =
        |value: &Value| !value.is_null() && value != "" && value.as_array().is_none_or(|it| !it.is_empty());
    let delta = choice["delta"].as_object().into_iter().flatten().filter(|(key, _)| *key != "role");
    delta.map(|(_, value)| value).chain([&choice["text"]]).any(is_something)
}

/// What a server's error says, in whichever of the usual shapes.
pub fn error_message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let places = [&json["error"]["message"], &json["error"], &json["message"], &json["detail"]];
    let message = places.into_iter().find_map(Value::as_str).map_or_else(|| String::from_utf8_lossy(body), Into::into);
    format!("{message:.1000}").replace(char::is_control, " ")
}
