//! A `GpuBudget`'s `spec` as it is written, and whom it covers. The doc comments become the CRD's descriptions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Settings, SpecError,
    fields::decode,
    validate::{Checked, object_name, refuse},
};

const MOST_GPUS: u32 = 1_000_000;
const MOST_MEMBERS: usize = 1000;

/// A fixed number of GPUs, and the scalers that share them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.members) || self.members.map(m, m.guaranteedGpus).sum() <= self.gpus",
    "fieldPath": ".members",
    "message": "their guaranteedGpus must not add up to more than gpus"
}]))]
pub struct BudgetSpec {
    /// The GPUs that the members may hold together.
    #[schemars(range(min = 0, max = MOST_GPUS))]
    pub gpus: u32,
    /// Who shares them. Of the entries that match a workload, the most specific counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MOST_MEMBERS))]
    pub members: Vec<MemberFields>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct MemberFields {
    /// The namespace of the scalers.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
    /// One scaler's name. Without it, every scaler in the namespace is a member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub scaler: Option<String>,
    /// Only the pool of this name draws on the budget.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32))]
    pub pool: Option<String>,
    /// A higher priority goes first.
    #[serde(default)]
    pub priority: i32,
    /// GPUs that it gets whenever it wants them, and lends otherwise. Several scalers that match share them.
    #[serde(default)]
    #[schemars(range(min = 0, max = MOST_GPUS))]
    pub guaranteed_gpus: u32,
}

/// The pools of one scaler that one entry of a budget covers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seat {
    pub entry: usize,
    /// Each by its role's place and its own.
    pub pools: Vec<(usize, usize)>,
}

impl BudgetSpec {
    pub fn from_json(spec: &serde_json::Value) -> Result<Self, SpecError> {
        decode(spec)
    }

    /// It repeats the CRD's rules, since a file never meets the API server.
    pub fn check(&self) -> Checked<()> {
        if self.gpus > MOST_GPUS {
            return Err(refuse("gpus", format!("must be at most {MOST_GPUS}")));
        }
        if self.members.len() > MOST_MEMBERS {
            return Err(refuse("members", format!("may have at most {MOST_MEMBERS} entries")));
        }
        for (index, member) in self.members.iter().enumerate() {
            let names = [
                ("namespace", Some(&member.namespace)),
                ("scaler", member.scaler.as_ref()),
                ("pool", member.pool.as_ref()),
            ];
            for (field, name) in names {
                name.map_or(Ok(()), |name| object_name(&format!("members[{index}].{field}"), name))?;
            }
            if let Some(twin) = self.members[..index].iter().position(|earlier| earlier.covers() == member.covers()) {
                return Err(refuse(&format!("members[{index}]"), format!("names the same as members[{twin}]")));
            }
        }
        let guaranteed: u64 = self.members.iter().map(|member| u64::from(member.guaranteed_gpus)).sum();
        if guaranteed > self.gpus.into() {
            let problem = format!("their guaranteedGpus add up to {guaranteed}, and gpus is {}", self.gpus);
            return Err(refuse("members", problem));
        }
        Ok(())
    }

    /// Which of a scaler's workloads draws on the budget, under which of `members`.
    pub fn seats(&self, namespace: &str, scaler: &str, settings: &Settings) -> Vec<Seat> {
        let mut by_entry = BTreeMap::<usize, Vec<(usize, usize)>>::new();
        for (role, settings) in settings.of_each_role().enumerate() {
            for (index, pool) in settings.pools.iter().enumerate() {
                if let Some(entry) = self.entry_for(namespace, scaler, pool.shown_name()) {
                    by_entry.entry(entry).or_default().push((role, index));
                }
            }
        }
        by_entry.into_iter().map(|(entry, pools)| Seat { entry, pools }).collect()
    }

    /// Which of `members` counts for a pool of a scaler. One that names the scaler beats one that names only the pool.
    fn entry_for(&self, namespace: &str, scaler: &str, pool: &str) -> Option<usize> {
        let matches = |(_, member): &(usize, &MemberFields)| {
            member.namespace == namespace
                && member.scaler.as_ref().is_none_or(|name| name == scaler)
                && member.pool.as_ref().is_none_or(|name| name == pool)
        };
        let matching = self.members.iter().enumerate().filter(matches);
        matching.max_by_key(|(_, member)| (member.scaler.is_some(), member.pool.is_some())).map(|(index, _)| index)
    }
}

impl MemberFields {
    fn covers(&self) -> (&str, Option<&str>, Option<&str>) {
        (&self.namespace, self.scaler.as_deref(), self.pool.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn budget(members: &Value) -> BudgetSpec {
        BudgetSpec::from_json(&json!({"gpus": 8, "members": members})).unwrap()
    }

    #[test]
    fn the_most_specific_entry_counts_wherever_it_stands() {
        let budget = budget(&json!([
            {"namespace": "a", "scaler": "llama", "pool": "spot"},
            {"namespace": "a"},
            {"namespace": "a", "scaler": "llama"},
            {"namespace": "a", "pool": "owned"},
        ]));
        let asked = [("llama", "spot"), ("llama", "owned"), ("qwen", "owned"), ("qwen", "default")];
        assert_eq!(asked.map(|(scaler, pool)| budget.entry_for("a", scaler, pool)), [0, 2, 3, 1].map(Some));
        assert_eq!(budget.entry_for("b", "llama", "spot"), None);
    }

    #[test]
    fn each_refusal_names_its_field() {
        let guaranteed = |namespace| json!({"namespace": namespace, "guaranteedGpus": 5});
        for (members, field) in [
            (json!([guaranteed("a"), guaranteed("b")]), "spec.members"),
            (json!([{"namespace": "a"}, {"namespace": "a", "priority": 1}]), "spec.members[1]"),
            (json!([{"namespace": "a", "scaler": "*"}]), "spec.members[0].scaler"),
        ] {
            assert_eq!(budget(&members).check().unwrap_err().field, field);
        }
    }
}
