//! The names of a workload's pods. Past pods are gone from Kubernetes, so only their names say whose
//! series they left.

use std::sync::LazyLock;

use regex::Regex;

/// Kubernetes cuts a generated name's base to this length before it adds five characters.
const LONGEST_BASE: usize = 58;
const LONGEST_HASH: usize = 10;

/// What follows `NAME-`. A template hash and a random suffix have no vowels, and a hash uses only
/// ten characters, so a sibling such as `NAME-canary` or `NAME-v2` never fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Suffix {
    Hashed,
    /// As above, where the name is so long that the hash may be cut.
    CutHash,
    Random,
    Ordinal,
    /// A group's ordinal, then a worker's.
    Grouped,
}

impl Suffix {
    const ALL: [Self; 5] = [Self::Hashed, Self::CutHash, Self::Random, Self::Ordinal, Self::Grouped];

    fn pattern(self) -> &'static str {
        match self {
            Self::Hashed => "[4-9bcdf]{4,10}-[bcdfghj-np-tvwxz24-9]{5}",
            Self::CutHash => "(?:[4-9bcdf]{4,10}-|[4-9bcdf]{0,10})[bcdfghj-np-tvwxz24-9]{5}",
            Self::Random => "[bcdfghj-np-tvwxz24-9]{5}",
            Self::Ordinal => "[0-9]+",
            Self::Grouped => "[0-9]+(?:-[0-9]+)?",
        }
    }

    fn matches(self, text: &str) -> bool {
        static COMPILED: LazyLock<[Regex; 5]> = LazyLock::new(|| {
            Suffix::ALL
                .map(|form| Regex::new(&format!("^(?:{})$", form.pattern())).expect("the patterns are constants"))
        });
        COMPILED[self as usize].is_match(text)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodNames {
    prefix: String,
    suffix: Suffix,
}

impl PodNames {
    /// For a kind that is not known, the form is taken from its `present` pods, if one form fits all.
    pub fn of(kind: &str, name: &str, present: &[&str]) -> Option<Self> {
        let with = |suffix| {
            let mut prefix = format!("{name}-");
            if matches!(suffix, Suffix::Hashed | Suffix::Random) {
                prefix.truncate(LONGEST_BASE);
            }
            let cut = suffix == Suffix::Hashed && prefix.len() + LONGEST_HASH >= LONGEST_BASE;
            Self { prefix, suffix: if cut { Suffix::CutHash } else { suffix } }
        };
        match kind {
            "Deployment" | "Rollout" => Some(with(Suffix::Hashed)),
            "ReplicaSet" | "ReplicationController" => Some(with(Suffix::Random)),
            "StatefulSet" => Some(with(Suffix::Ordinal)),
            "LeaderWorkerSet" => Some(with(Suffix::Grouped)),
            _ => [Suffix::Hashed, Suffix::Grouped, Suffix::Random]
                .map(with)
                .into_iter()
                .find(|names| !present.is_empty() && present.iter().all(|pod| names.matches(pod))),
        }
    }

    pub fn matches(&self, pod: &str) -> bool {
        pod.strip_prefix(&self.prefix).is_some_and(|rest| self.suffix.matches(rest))
    }

    /// The hash of the pod's template, where its name has one.
    pub fn revision<'a>(&self, pod: &'a str) -> Option<&'a str> {
        let (hash, _random) = pod.strip_prefix(&self.prefix)?.split_once('-')?;
        (matches!(self.suffix, Suffix::Hashed | Suffix::CutHash) && self.matches(pod)).then_some(hash)
    }

    /// The name of the replica that a pod is part of: its own, or its group's leader's.
    pub fn replica<'a>(&self, pod: &'a str) -> &'a str {
        let ordinals = pod.strip_prefix(&self.prefix).filter(|_| self.suffix == Suffix::Grouped);
        ordinals.and_then(|ordinals| ordinals.find('-')).map_or(pod, |end| &pod[..self.prefix.len() + end])
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// The same test for PromQL, which anchors it.
    pub fn pattern(&self) -> String {
        format!("{}{}", self.prefix.replace('.', r"\."), self.suffix.pattern())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_does_not_take_its_siblings_pods() {
        let names = PodNames::of("Deployment", "llama", &[]).unwrap();
        assert!(names.matches("llama-5d9c7b6f48-2pzvx"));
        for other in
            ["llama-canary-5d9c7b6f48-2pzvx", "llama-canary-2pzvx", "llama-v2-2pzvx", "llama-70b-2pzvx", "llama-0"]
        {
            assert!(!names.matches(other), "{other}");
        }
    }

    #[test]
    fn long_names_match_however_kubernetes_cut_them() {
        for length in 40..70 {
            let name = "m".repeat(length);
            let mut pod = format!("{name}-5d9c7b6f48-");
            pod.truncate(LONGEST_BASE);
            assert!(PodNames::of("Deployment", &name, &[]).unwrap().matches(&format!("{pod}2pzvx")), "{length}");
        }
    }

    #[test]
    fn an_unknown_kind_takes_the_form_of_its_present_pods() {
        assert!(PodNames::of("CloneSet", "a", &["a-2pzvx"]).unwrap().matches("a-bcd45"));
        assert_eq!(PodNames::of("Custom", "a", &["worker-1"]), None);
        assert_eq!(PodNames::of("Custom", "a", &[]), None);
    }
}
