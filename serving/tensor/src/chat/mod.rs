//! OpenAI's chat and completions, between a client and a tenant's own server.
//!
//! The server is always asked for a stream. So its count is known at any moment, and it can be stopped at any.

mod join;
mod request;
mod tally;
#[cfg(test)]
mod tests;
mod transcript;

pub use request::{Dialect, Request, Route, SERVED_NAME, decode};
pub use tally::Tokens;
pub use transcript::{Transcript, error_message};
