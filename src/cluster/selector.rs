//! Label selectors in their text form, as in a /scale subresource or a request for a metric. kube's `Selector` cannot be
//! read from text, and matches only a whole map of labels, which pods are not kept as.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(pub Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    /// `None` asks only that the label exist.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Option<Self> {
        static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
            let word = "[A-Za-z0-9_./-]";
            let pattern = format!(r"^ *(!)? *({word}+) *(?:(!=|==|=) *({word}*)| (in|notin) *\(([^()]*)\))? *(?:,|$)");
            Regex::new(&pattern).expect("the pattern is a constant")
        });
        let (mut rest, mut requirements) = (text.trim(), Vec::new());
        while !rest.is_empty() {
            let parts = REQUIREMENT.captures(rest)?;
            let operator = parts.get(3).or(parts.get(5)).map(|it| it.as_str());
            let values =
                parts.get(4).or(parts.get(6)).map(|it| it.as_str().split(',').map(|it| it.trim().to_owned()).collect());
            let negated = parts.get(1).is_some() || matches!(operator, Some("!=" | "notin"));
            requirements.push(Requirement { key: parts[2].to_owned(), values, negated });
            rest = &rest[parts[0].len()..];
        }
        Some(Self(requirements))
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| {
            let listed = |value| requirement.values.as_ref().is_none_or(|values| values.iter().any(|it| it == value));
            label(&requirement.key).is_some_and(listed) != requirement.negated
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_selects_as_in_kubernetes() {
        let matches = |text: &str| Selector::parse(text).unwrap().matches(|key| (key == "a.io/app").then_some("llama"));
        for text in
            ["a.io/app=llama", "a.io/app==llama,!n", "a.io/app in (x, llama),z notin (a,b)", "a.io/app", "z!=1", ""]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["a.io/app=x", "a.io/app notin (llama)", "!a.io/app", "a.io/app=llama,z"] {
            assert!(!matches(text), "{text}");
        }
        assert_eq!(Selector::parse("a in (b"), None);
    }
}
