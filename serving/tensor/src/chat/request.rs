//! What billing needs of a request. The rest goes to the server as it was written.

use super::Tokens;
use crate::{
    json::{Reader, write_string},
    request::{Result, bad},
};

/// What a preset's server calls its model.
pub const SERVED_NAME: &str = "anser";
const MAX_TOKENS: u64 = 10_000_000;
const MAX_CHOICES: u64 = 128;
const MAX_ALL_CHOICES: u64 = 2048;
/// A token has at least a byte. These allow for what a server's template adds, and for what is not text.
const TEMPLATE_TOKENS: u64 = 128;
const TOOLS_TOKENS: u64 = 1024;
const MEDIA_TOKENS: u64 = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Chat,
    Completions,
}

/// How a server is asked for a count with each chunk.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Plain,
    LlamaCpp,
    Vllm,
}

#[derive(Debug)]
pub struct Request {
    pub route: Route,
    pub model: String,
    pub streams: bool,
    pub size_bytes: usize,
    pub(super) wants_usage: bool,
    /// For each prompt.
    pub(super) choices: u64,
    pub(super) prompts: u64,
    max_tokens: Option<u64>,
    extra_tokens: u64,
    /// The other fields, each with a comma after it.
    rest: Vec<u8>,
}

impl Route {
    pub fn path(self) -> &'static str {
        match self {
            Self::Chat => "/v1/chat/completions",
            Self::Completions => "/v1/completions",
        }
    }
}

pub fn decode(body: &[u8], route: Route) -> Result<Request> {
    let (model, rest) = (String::new(), Vec::with_capacity(body.len()));
    let mut it = Request {
        route,
        model,
        streams: false,
        size_bytes: body.len(),
        wants_usage: false,
        choices: 1,
        prompts: 0,
        max_tokens: None,
        extra_tokens: 0,
        rest,
    };
    let mut reader = Reader::new(body);
    reader.object(|reader, key| it.read(reader, key).map_err(|error| bad!("'{key:.60}' is not valid: {error}")))?;
    reader.end()?;
    match (it.model.is_empty(), it.prompts, route) {
        (true, ..) => Err(bad!("the request needs a 'model', which is an endpoint's name")),
        (_, 0, Route::Chat) => Err(bad!("the request needs 'messages', with at least one")),
        (_, 0, Route::Completions) => Err(bad!("the request needs a 'prompt'")),
        (_, prompts, _) if prompts * it.choices > MAX_ALL_CHOICES => {
            Err(bad!("a request can have {MAX_ALL_CHOICES} prompts, or that many choices in all"))
        }
        _ => Ok(it),
    }
}

impl Request {
    fn read(&mut self, reader: &mut Reader, key: &str) -> Result<()> {
        let mut ahead = reader.clone();
        match (key, self.route) {
            ("model", _) => return reader.string().map(|name| self.model = name.into()),
            ("stream", _) => return reader.boolean().map(|streams| self.streams = streams),
            ("stream_options", _) => {
                return reader.object(|reader, key| match key {
                    "include_usage" => reader.boolean().map(|wants| self.wants_usage = wants),
                    _ => reader.skip(),
                });
            }
            ("max_completion_tokens", _) => return count(reader, MAX_TOKENS).map(|most| self.max_tokens = Some(most)),
            ("max_tokens", _) => return count(reader, MAX_TOKENS).map(|most| _ = self.max_tokens.get_or_insert(most)),
            // By these, llama.cpp would produce more than was reserved, or count none of it.
            ("n_predict" | "n_cmpl" | "timings_per_token" | "response_fields", _) => return reader.skip(),
            ("n", _) => self.choices = count(&mut ahead, MAX_CHOICES)?,
            ("tools" | "functions", _) => self.extra_tokens += TOOLS_TOKENS,
            ("messages", Route::Chat) => ahead.array(|message| self.read_message(message))?,
            ("prompt", Route::Completions) => self.prompts = count_prompts(&mut ahead)?,
            _ => {}
        }
        let value = reader.raw()?;
        write_string(&mut self.rest, key);
        [&b":"[..], value, b","].into_iter().for_each(|part| self.rest.extend_from_slice(part));
        Ok(())
    }

    fn read_message(&mut self, message: &mut Reader) -> Result<()> {
        self.prompts = 1;
        let mut read_part = |part: &mut Reader| match part.peek() {
            Some(b'{') => part.object(|reader, key| match key {
                "type" => {
                    reader.string().map(|kind| self.extra_tokens += if kind == "text" { 0 } else { MEDIA_TOKENS })
                }
                _ => reader.skip(),
            }),
            _ => part.skip(),
        };
        message.object(|reader, key| match (key, reader.peek()) {
            ("content", Some(b'[')) => reader.array(&mut read_part),
            _ => reader.skip(),
        })
    }

    /// What it can use, as far as that is known without a tokenizer.
    pub fn most_tokens(&self, default_max: u32) -> Tokens {
        Tokens {
            input: self.size_bytes as u64 + self.prompts * TEMPLATE_TOKENS + self.extra_tokens,
            output: self.max_tokens.unwrap_or(default_max.into()) * self.choices * self.prompts,
        }
    }

    pub fn for_server(&self, dialect: Dialect, default_max: u32) -> Vec<u8> {
        let mut body = [b"{", &self.rest[..], br#""model":"#].concat();
        write_string(&mut body, if dialect == Dialect::Plain { &self.model } else { SERVED_NAME });
        // vLLM refuses a maximum beyond its context, which the client has not asked for. Its stream is cut instead.
        if let Some(most) = self.max_tokens.or((dialect != Dialect::Vllm).then_some(default_max.into())) {
            body.extend(format!(r#","max_tokens":{most}"#).bytes());
        }
        body.extend_from_slice(br#","stream":true,"stream_options":{"include_usage":true"#);
        body.extend_from_slice(match dialect {
            Dialect::Plain => b"}}",
            Dialect::LlamaCpp => br#"},"timings_per_token":true}"#,
            Dialect::Vllm => br#","continuous_usage_stats":true}}"#,
        });
        body
    }
}

fn count(reader: &mut Reader, most: u64) -> Result<u64> {
    let count = reader.integer("a whole number").ok().filter(|count| (1..=most).contains(count));
    count.ok_or_else(|| bad!("it must be a whole number from 1 to {most}"))
}

/// A text and a list of token ids are each one.
fn count_prompts(reader: &mut Reader) -> Result<u64> {
    let mut prompts = 0;
    match reader.first_element().map(|mut first| first.peek()) {
        Some(Some(b'0'..=b'9')) => Ok(1),
        Some(_) => reader.array(|prompt| prompt.skip().map(|()| prompts += 1)).map(|()| prompts),
        None => reader.string().map(|_| 1),
    }
}
