//! A first search space, as TOML for a person to edit.

use crate::{Literal, ScriptOption, Takes};

const HEAD: &str = "\
# The options that a sweep varies. One whose line starts with # keeps its default.
#   a range:  \"--lr\" = { low = 0.001, high = 0.1, log = true }   (whole numbers if both ends are)
#   values:   \"--optimizer\" = [\"sgd\", \"adam\"]
#   a flag:   \"--augment\" = \"switch\"

";
/// Words in the names of options that say how to run, or for how long, and not how to learn.
#[rustfmt::skip]
const NOT_TUNED: [&str; 30] = [
    "backend", "classes", "device", "dataset", "epoch", "epochs", "eval", "every", "freq", "gpu", "gpus", "interval", "iters",
    "iterations", "log", "mode", "nodes", "patience", "port", "rank", "save", "seed", "split", "state", "steps", "test", "threads",
    "verbose", "workers", "world",
];
const MAX_VARIED: usize = 32;

/// Has a line for each option. Those that are unlikely to help are there as comments.
pub fn propose(options: &[ScriptOption]) -> String {
    let mut varied = 0;
    let line = |option: &ScriptOption| {
        let name = option.name.to_lowercase();
        let (domain, is_promising) = domain(option);
        let is_varied =
            is_promising && varied < MAX_VARIED && !name.split(['-', '_']).any(|it| NOT_TUNED.contains(&it));
        varied += usize::from(is_varied);
        let help = option.help.split_whitespace().collect::<Vec<_>>().join(" ");
        let default = option.default.iter().map(|it| format!("default {}", toml(it)));
        let notes: Vec<_> = default.chain((!help.is_empty()).then(|| format!("{help:.80}"))).collect();
        let notes = if notes.is_empty() { String::new() } else { format!("  # {}", notes.join("; ")) };
        let line = format!("{}{} = {domain}{notes}", if is_varied { "" } else { "# " }, quoted(&option.name));
        line.replace(char::is_control, " ") + "\n"
    };
    HEAD.to_owned() + &options.iter().map(line).collect::<String>()
}

/// With whether it is worth varying unasked.
fn domain(option: &ScriptOption) -> (String, bool) {
    let default = option.default.as_ref().and_then(Literal::number);
    let (low, high, is_log) = match (option.takes, default, option.bounds) {
        _ if !option.choices.is_empty() => {
            return (toml(&Literal::List(option.choices.clone())), option.choices.len() > 1);
        }
        (Takes::Nothing, ..) => return (quoted("switch"), false),
        (Takes::Whole | Takes::Float, _, (Some(low), Some(high))) => (low, high, low > 0.0 && high >= 100.0 * low),
        (Takes::Float, Some(0.0..1.0), _) if option.name.contains("drop") => (0.0, 0.6, false),
        // Such as momentum, which must stay below 1.
        (Takes::Float, Some(near @ 0.7..1.0), _) => (1.0 - (1.0 - near) * 2.0, 1.0 - (1.0 - near) / 10.0, false),
        (Takes::Float, Some(small @ 0.1..0.7), _) => (small / 10.0, 1.0, true),
        (Takes::Float, Some(number), _) if number > 0.0 => (number / 10.0, number * 10.0, true),
        (Takes::Whole, Some(number @ 1.0..), _) => ((number / 4.0).ceil(), number * 4.0, true),
        _ => return (toml(&Literal::List(option.default.iter().cloned().collect())), false),
    };
    let (low, high) = (option.bounds.0.map_or(low, |it| it.max(low)), option.bounds.1.map_or(high, |it| it.min(high)));
    let number = |number: f64| match option.takes {
        Takes::Whole => toml(&Literal::Whole(number as i64)),
        // Without the noise that the arithmetic has left.
        _ => toml(&Literal::Float(format!("{number:.9e}").parse().unwrap_or(number))),
    };
    (
        format!("{{ low = {}, high = {}{} }}", number(low), number(high), if is_log { ", log = true" } else { "" }),
        low < high,
    )
}

fn toml(literal: &Literal) -> String {
    match literal {
        Literal::Whole(number) => number.to_string(),
        Literal::Float(number) => format!("{number:?}"),
        Literal::Text(text) => quoted(text),
        Literal::Truth(truth) => quoted(if *truth { "True" } else { "False" }),
        Literal::List(items) => format!("[{}]", items.iter().map(toml).collect::<Vec<_>>().join(", ")),
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposed(script: &str) -> Vec<String> {
        propose(&crate::options(script)).strip_prefix(HEAD).unwrap().lines().map(Into::into).collect()
    }

    #[test]
    fn argparse_options_get_ranges_around_their_defaults() {
        let script = r#"
RATE = 1e-3
KINDS = ("sgd", 'adam')
def main():
    group = parser.add_argument_group("training")
    parser.add_argument("data")
    # parser.add_argument("--gone", type=int, default=1)
    group.add_argument("-l", "--lr", type=float, default=RATE, help="the learning "
                       "rate")
    parser.add_argument("--momentum", type=float, default=0.9)
    parser.add_argument("--batch_size", type=int, default=1_024)
    parser.add_argument("--optimizer", choices=KINDS, default=f"{best}")
    parser.add_argument("--depth", type=int, choices=range(2, 5))
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--shift", type=float, default=-1.5)
    parser.add_argument("--sizes", type=int, nargs="+", default=compute())
    parser.add_argument("--amp", action=argparse.BooleanOptionalAction, default=True)
"#;
        let lines = [
            r#""--lr" = { low = 0.0001, high = 0.01, log = true }  # default 0.001; the learning rate"#,
            r#""--momentum" = { low = 0.8, high = 0.99 }  # default 0.9"#,
            r#""--batch_size" = { low = 256, high = 4096, log = true }  # default 1024"#,
            r#""--optimizer" = ["sgd", "adam"]"#,
            r#""--depth" = [2, 3, 4]"#,
            r#"# "--seed" = { low = 1, high = 16, log = true }  # default 4"#,
            r#"# "--shift" = [-1.5]  # default -1.5"#,
            r#"# "--sizes" = []"#,
            r#"# "--no-amp" = "switch"  # default "True""#,
        ];
        assert_eq!(proposed(script), lines);
    }

    #[test]
    fn click_options_keep_their_bounds_and_take_their_types_from_their_defaults() {
        let script = r#"
@click.command()
@click.option("--dropout", default=0.1)
@click.option("--layers", type=click.IntRange(1, max=6))
@click.option("--width", type=click.IntRange(min=32), default=64)
@click.option("--loss", type=click.Choice(["l1", "l2"]))
@option("--shuffle/--no-shuffle")
def train(**options): ...
"#;
        let lines = [
            r#""--dropout" = { low = 0.0, high = 0.6 }  # default 0.1"#,
            r#""--layers" = { low = 1, high = 6 }"#,
            r#""--width" = { low = 32, high = 256, log = true }  # default 64"#,
            r#""--loss" = ["l1", "l2"]"#,
            r#"# "--shuffle" = "switch""#,
        ];
        assert_eq!(proposed(script), lines);
    }

    #[test]
    fn deep_nesting_and_names_that_stand_for_themselves_end() {
        let deep =
            format!("A = A\np.add_argument('--a', default=A, choices={}1{})", "[".repeat(5000), "]".repeat(5000));
        assert_eq!(proposed(&deep), [r#"# "--a" = []"#]);
    }
}
