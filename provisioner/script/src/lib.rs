//! Reads a Python script's argparse and click options without running it, and proposes what a sweep could vary.

mod proposal;

use std::collections::HashMap;

pub use proposal::propose;
use tree_sitter::{Node, Parser};

/// Of lists within calls, and of names that stand for other names.
const MAX_DEPTH: u32 = 4;
const MAX_ITEMS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    Whole(i64),
    Float(f64),
    Text(String),
    Truth(bool),
    List(Vec<Self>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Takes {
    Whole,
    Float,
    Nothing,
    Other,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScriptOption {
    /// Its first long name, or else its short one.
    pub name: String,
    pub takes: Takes,
    pub default: Option<Literal>,
    pub choices: Vec<Literal>,
    /// From click's `IntRange` and `FloatRange`.
    pub bounds: (Option<f64>, Option<f64>),
    pub help: String,
}

struct Script<'a> {
    source: &'a str,
    /// What the module assigns to names, at its top level.
    constants: HashMap<&'a str, Node<'a>>,
}

/// A call's arguments.
struct Call<'a> {
    /// The last part of its name.
    function: &'a str,
    positional: Vec<Node<'a>>,
    named: HashMap<&'a str, Node<'a>>,
}

/// In the script's order. What is worked out only when it runs is left out.
pub fn options(source: &str) -> Vec<ScriptOption> {
    let mut parser = Parser::new();
    let tree = parser.set_language(&tree_sitter_python::LANGUAGE.into()).ok().and_then(|()| parser.parse(source, None));
    let Some(tree) = tree else { return Vec::new() };
    let assignments = children(tree.root_node()).into_iter().filter_map(|statement| statement.named_child(0));
    let constant = |it: Node<'_>| it.child_by_field_name("left").map(|name| &source[name.byte_range()]);
    let assignments = assignments.filter(|node| node.kind() == "assignment");
    let constants = assignments.filter_map(|it| Some((constant(it)?, it.child_by_field_name("right")?))).collect();

    let (script, mut found, mut unvisited) = (Script { source, constants }, Vec::new(), vec![tree.root_node()]);
    let mut names = std::collections::HashSet::new();
    while let Some(node) = unvisited.pop() {
        found
            .extend(script.call(node).and_then(|call| script.option(&call)).filter(|it| names.insert(it.name.clone())));
        unvisited.extend(children(node).into_iter().rev());
    }
    found
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

impl Literal {
    fn number(&self) -> Option<f64> {
        match *self {
            Self::Whole(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }
}

impl<'a> Script<'a> {
    fn text(&self, node: Node) -> &'a str {
        &self.source[node.byte_range()]
    }

    fn last_name(&self, node: Node) -> &'a str {
        self.text(node.child_by_field_name("attribute").unwrap_or(node))
    }

    fn call(&self, node: Node<'a>) -> Option<Call<'a>> {
        let function = self.last_name(node.child_by_field_name("function").filter(|_| node.kind() == "call")?);
        let (named, positional): (Vec<_>, _) = children(node.child_by_field_name("arguments")?)
            .into_iter()
            .partition(|it| it.kind() == "keyword_argument");
        let pair = |it: Node<'a>| Some((self.text(it.child_by_field_name("name")?), it.child_by_field_name("value")?));
        Some(Call { function, positional, named: named.into_iter().filter_map(pair).collect() })
    }

    fn literal(&self, node: Node<'a>, depth: u32) -> Option<Literal> {
        let inner = |node| self.literal(node, depth.checked_sub(1)?);
        match node.kind() {
            "integer" | "float" | "unary_operator" => {
                let digits = self.text(node).replace(['_', ' '], "");
                let float = || digits.parse().ok().filter(|it: &f64| it.is_finite()).map(Literal::Float);
                digits.parse().ok().map(Literal::Whole).or_else(float)
            }
            "true" | "false" => Some(Literal::Truth(node.kind() == "true")),
            "string" | "concatenated_string" => {
                let strings = if node.kind() == "string" { vec![node] } else { children(node) };
                let parts: Vec<_> = strings.into_iter().flat_map(children).collect();
                let contents = parts.iter().filter(|it| it.kind() == "string_content").map(|&it| self.text(it));
                parts.iter().all(|it| it.kind() != "interpolation").then(|| Literal::Text(contents.collect()))
            }
            // A list of lists is of no use, and a few names could make a vast one.
            "list" | "tuple" | "set" if depth >= MAX_DEPTH - 1 => {
                let items = children(node).into_iter().take(MAX_ITEMS + 1).map(|it| self.literal(it, 1));
                items.collect::<Option<Vec<_>>>().filter(|items| items.len() <= MAX_ITEMS).map(Literal::List)
            }
            "parenthesized_expression" => inner(*children(node).first()?),
            "identifier" => inner(*self.constants.get(self.text(node))?),
            "call" => {
                let call = self.call(node).filter(|call| call.function == "range" && depth >= MAX_DEPTH - 1)?;
                let bounds =
                    call.positional.into_iter().take(3).map(|it| self.literal(it, 1)).collect::<Option<Vec<_>>>()?;
                let numbers = match bounds[..] {
                    [Literal::Whole(end)] => 0..end,
                    [Literal::Whole(start), Literal::Whole(end)] => start..end,
                    _ => return None,
                };
                numbers.clone().nth(MAX_ITEMS).is_none().then(|| Literal::List(numbers.map(Literal::Whole).collect()))
            }
            _ => None,
        }
    }

    fn option(&self, call: &Call<'a>) -> Option<ScriptOption> {
        if !["add_argument", "option"].contains(&call.function) {
            return None;
        }
        let value = |node: Option<&Node<'a>>| self.literal(*node?, MAX_DEPTH);
        let text = |node| if let Some(Literal::Text(text)) = value(node) { Some(text) } else { None };
        let mut names: Vec<_> =
            call.positional.iter().filter_map(|it| text(Some(it))).filter(|it| it.starts_with('-')).collect();
        names.sort_by_key(|name| !name.starts_with("--"));
        let (name, default) = (names.into_iter().next()?, value(call.named.get("default")));

        let kind = call.named.get("type").copied();
        let kind_call = kind.and_then(|node| self.call(node));
        let kind = kind_call.as_ref().map(|it| it.function).or_else(|| Some(self.last_name(kind?)));
        let of_kind = |index: usize, name| {
            value(kind_call.as_ref().and_then(|it| it.positional.get(index).or(it.named.get(name))))
        };
        let action = call.named.get("action").map_or("", |&node| self.last_name(node).trim_matches(['"', '\'']));
        let is_flag = ["store_true", "store_false", "store_const", "BooleanOptionalAction"].contains(&action)
            || value(call.named.get("is_flag")) == Some(Literal::Truth(true))
            || name.contains('/');
        let is_many = call.named.get("nargs").is_some_and(|node| text(Some(node)).as_deref() != Some("?"))
            || call.named.contains_key("multiple")
            || ["append", "count", "extend", "help", "version"].contains(&action);
        // Click takes the type from the default. For argparse an option without one is text.
        let takes = match (kind, &default) {
            _ if is_flag => Takes::Nothing,
            _ if is_many => Takes::Other,
            (Some("int" | "INT" | "IntRange"), _) => Takes::Whole,
            (Some("float" | "FLOAT" | "FloatRange"), _) => Takes::Float,
            (None, _) if call.function != "option" => Takes::Other,
            (_, Some(Literal::Whole(_))) => Takes::Whole,
            (_, Some(Literal::Float(_))) => Takes::Float,
            _ => Takes::Other,
        };
        let choices =
            value(call.named.get("choices")).or_else(|| of_kind(0, "choices").filter(|_| kind == Some("Choice")));
        let bound =
            |index, name| of_kind(index, name).filter(|_| kind.is_some_and(|it| it.ends_with("Range")))?.number();
        // Of `--on/--off`, the one that changes something.
        let name = match (name.split_once('/'), &default) {
            (Some((_, off)), Some(Literal::Truth(true))) => off.trim().into(),
            (Some((on, _)), _) => on.trim().into(),
            (None, Some(Literal::Truth(true))) if action == "BooleanOptionalAction" => name.replacen("--", "--no-", 1),
            (None, _) => name,
        };
        Some(ScriptOption {
            name,
            takes,
            default,
            choices: if let (Some(Literal::List(choices)), false) = (choices, is_many) { choices } else { Vec::new() },
            bounds: (bound(0, "min"), bound(1, "max")),
            help: text(call.named.get("help")).unwrap_or_default(),
        })
    }
}
