//! A scaler with six hours of history, on the real control plane and the real Prometheus.

use serde_json::{Value, json};

use super::traffic::wave;
use crate::rig::{Engine, Load, Rig, history, now, wait_until};

const MINUTES: i64 = 360;

pub struct Llama {
    _engine: Engine,
    pub rig: Rig,
}

impl Llama {
    pub fn start(spec: &Value) -> Self {
        let rig = Rig::start();
        rig.prometheus.write(&history("llama", now() - MINUTES * 60..now() - 600, wave));
        rig.cluster.deploy("llama", 2);
        let engine = Engine::start(&rig, &["llama"], Load::steady(10.0));
        rig.cluster.add_scaler("llama", spec);
        Self { _engine: engine, rig }
    }

    /// Points `forecast.model` at a ConfigMap, or at none.
    pub fn pin(&self, config_map: Option<&str>) {
        let reference = config_map.map(|name| json!({"configMapKeyRef": {"name": name, "key": "model"}}));
        self.rig.cluster.patch_scaler("llama", &json!({"spec": {"forecast": {"model": reference}}}));
    }

    pub fn forecast_status(&self) -> Value {
        self.rig.cluster.status("llama")["forecast"].clone()
    }

    #[track_caller]
    pub fn wait_for_model(&self, model: &str) {
        wait_until(model, || self.forecast_status(), |status| status["model"] == model);
    }
}
