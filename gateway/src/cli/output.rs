//! What commands print: text for people, or with `--json` the API's own bodies.

use std::io::{ErrorKind, Write};

use anser_client::types::{List, PageQuery, Time};
use anyhow::Result;
use comfy_table::{Table, presets::NOTHING};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn show<T: Serialize>(self, value: &T, describe: impl FnOnce(&T) -> String) -> Result<()> {
        let text = if self.json { serde_json::to_string_pretty(value)? } else { printable(&describe(value)) };
        write(format!("{text}\n").as_bytes())
    }

    pub fn list<T: Serialize, const N: usize>(
        self,
        items: Vec<T>,
        head: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        self.show(&List { items, next: None }, |list| table(head, list.items.iter().map(row)))
    }

    /// For what has no body.
    pub fn done(self, message: String) -> Result<()> {
        self.show(&serde_json::Map::new(), |_| message)
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn write(bytes: &[u8]) -> Result<()> {
    match std::io::stdout().write_all(bytes) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Keeps a name from a model file, say, from sending commands to the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// Shown on standard error if that is a terminal, and cleared when it is dropped.
pub fn progress(activity: String, bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear))
}

/// The same, for things that are counted.
pub fn counter(activity: &'static str, count: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} {eta}")?;
    Ok(ProgressBar::new(count).with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear))
}

pub fn spinner(activity: &'static str) -> Result<ProgressBar> {
    let spinner = ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {msg} {elapsed}")?);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    Ok(spinner.with_message(activity).with_finish(ProgressFinish::AndClear))
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    layout(Table::new().set_header(head).add_rows(rows))
}

/// Names and their values, in two columns.
pub fn fields<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    layout(Table::new().add_rows(rows.into_iter().map(|(name, value)| [name.to_owned(), value])))
}

fn layout(table: &mut Table) -> String {
    table.load_preset(NOTHING).column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// The API's own word for a role, a state and the like.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(Into::into)).unwrap_or_default()
}

pub fn time(time: &Time) -> String {
    time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

pub fn expiry(expires_at: Option<Time>) -> String {
    expires_at.as_ref().map_or_else(|| "never".into(), time)
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

#[derive(clap::Args)]
pub struct Newest {
    /// How many to show
    #[arg(long, default_value_t = Self::default().limit, value_name = "N")]
    limit: usize,
}

impl Default for Newest {
    fn default() -> Self {
        Self { limit: 1000 }
    }
}

impl Newest {
    pub async fn fetch<T>(
        self,
        page: impl AsyncFn(&PageQuery) -> Result<List<T>, anser_client::Error>,
    ) -> Result<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        while items.len() < self.limit {
            let more = page(&PageQuery { cursor, limit: Some((self.limit - items.len()).min(1000) as u64) }).await?;
            items.extend(more.items);
            cursor = more.next;
            if cursor.is_none() {
                break;
            }
        }
        Ok(items)
    }
}
