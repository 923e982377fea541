//! Writing XML, in such a way that a value cannot become markup.

use std::fmt::{self, Display};

use quick_xml::escape::escape;

pub struct Element {
    name: &'static str,
    attributes: String,
    content: String,
}

/// `xml!("disk", "type" = kind)` is `<disk type="..."/>`.
macro_rules! xml {
    ($name:literal $(, $attribute:literal = $value:expr)* $(,)?) => {
        $crate::xml::Element::new($name)$(.with($attribute, $value))*
    };
}
pub(crate) use xml;

impl Element {
    pub fn new(name: &'static str) -> Self {
        Self { name, attributes: String::new(), content: String::new() }
    }

    pub fn with(mut self, attribute: &'static str, value: impl Display) -> Self {
        self.attributes += &format!(" {attribute}=\"{}\"", escape(value.to_string()));
        self
    }

    pub fn text(mut self, text: impl Display) -> Self {
        self.content += &escape(text.to_string());
        self
    }

    pub fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.content.extend(children.into_iter().map(|child| child.to_string()));
        self
    }
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{0}{1}>{2}</{0}>", self.name, self.attributes, self.content)
    }
}
