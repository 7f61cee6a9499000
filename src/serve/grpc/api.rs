//! Foresail's own API: proto/foresail.proto.

use jiff::Timestamp;
use tonic::{Request, Response, Status};

use super::{
    proto::foresail::{
        ForecastStep, GetDecisionRequest, GetDecisionResponse, GetForecastRequest, GetForecastResponse, PoolDecision,
        RetrainRequest, RetrainResponse, Score, foresail_server::Foresail,
    },
    refusal,
};
use crate::{
    cluster::{Key, ScalerObject},
    control::{Control, FORECAST_READY, NoAnswer, RetrainRefused},
    forecast,
    spec::Mode,
};

pub struct Api(pub Control);

impl Api {
    fn scaler(&self, namespace: &str, name: &str) -> Result<std::sync::Arc<ScalerObject>, Status> {
        if namespace.is_empty() || name.is_empty() {
            return Err(Status::invalid_argument("give the namespace and the name of a PredictiveScaler"));
        }
        let key = Key::new(namespace, name);
        self.0.scaler(&key).ok_or_else(|| refusal(&NoAnswer::NoScaler(key)))
    }
}

#[tonic::async_trait]
impl Foresail for Api {
    async fn get_forecast(
        &self,
        request: Request<GetForecastRequest>,
    ) -> Result<Response<GetForecastResponse>, Status> {
        let scaler = self.scaler(&request.get_ref().namespace, &request.get_ref().name)?;
        let snapshot = self.0.snapshot();
        let view = snapshot.view(&scaler);
        let Some((forecast, health)) = view.and_then(|view| Some((view.forecast.as_ref()?, &view.health))) else {
            let condition = scaler.status.condition(FORECAST_READY).filter(|condition| !condition.holds());
            let why = match (&scaler.settings, condition) {
                (Err(error), _) => error.to_string(),
                (Ok(_), Some(condition)) => condition.message.clone(),
                (Ok(_), None) => "this replica is still reading its history".to_owned(),
            };
            return Err(Status::unavailable(format!("PredictiveScaler {} has no forecast: {why}", scaler.key)));
        };
        let steps = forecast.steps.iter().enumerate().map(|(lead, quantiles)| {
            let [p50, p90, p95, p99] = quantiles.to_array();
            ForecastStep { time: Some(time(forecast.time_at(lead))), p50, p90, p95, p99 }
        });
        Ok(Response::new(GetForecastResponse {
            model: health.model.clone(),
            trained_time: health.trained_at.map(time),
            step: Some(prost_types::Duration { seconds: forecast.step.as_secs(), nanos: 0 }),
            steps: steps.collect(),
            live: health.live.map(score),
            candidate: health.candidate.map(score),
        }))
    }

    async fn get_decision(
        &self,
        request: Request<GetDecisionRequest>,
    ) -> Result<Response<GetDecisionResponse>, Status> {
        let scaler = self.scaler(&request.get_ref().namespace, &request.get_ref().name)?;
        // An HPA must not see a Shadow decision, but showing it to people is what Shadow is for.
        match self.0.answer(&scaler.key, None, None) {
            Err(NoAnswer::Shadow(_)) if !self.0.leadership().is_fresh() => return Err(refusal(&NoAnswer::Stale)),
            Ok(_) | Err(NoAnswer::Shadow(_)) => {}
            Err(why) => return Err(refusal(&why)),
        }
        let undecided = || refusal(&NoAnswer::Undecided(scaler.key.clone(), "it is new".to_owned()));
        let decision = scaler.status.decision.as_ref().ok_or_else(undecided)?;
        let parts = scaler.parts();
        let pools = parts.iter().flat_map(|part| part.status.pools.iter().map(move |pool| (part, pool)));
        let pools = pools.map(|(part, pool)| PoolDecision {
            role: part.role().unwrap_or_default().to_owned(),
            name: pool.name.clone(),
            desired_replicas: pool.desired_replicas,
            published_replicas: pool.published_replicas,
        });
        Ok(Response::new(GetDecisionResponse {
            time: Some(time(decision.time)),
            desired_replicas: scaler.status.desired_replicas.ok_or_else(undecided)?,
            reason: decision.reason.clone(),
            message: decision.message.clone(),
            shadow: scaler.settings.as_ref().is_ok_and(|settings| settings.mode == Mode::Shadow),
            forecast_replicas: decision.forecast.as_ref().map(|term| term.replicas),
            queue_replicas: decision.queue.as_ref().map(|term| term.replicas),
            pools: pools.collect(),
        }))
    }

    async fn retrain(&self, request: Request<RetrainRequest>) -> Result<Response<RetrainResponse>, Status> {
        let scaler = self.scaler(&request.get_ref().namespace, &request.get_ref().name)?;
        if scaler.settings.as_ref().is_ok_and(|settings| settings.model.is_some()) {
            return Err(Status::failed_precondition(
                "spec.forecast.model pins a model; remove it, or use foresail train",
            ));
        }
        self.0.request_retrain(&scaler.key).map_err(|why| match why {
            RetrainRefused::NoScaler(_) => Status::failed_precondition(why.to_string()),
            RetrainRefused::NotHolder(_) => Status::unavailable(why.to_string()),
            RetrainRefused::Busy => Status::resource_exhausted(why.to_string()),
        })?;
        Ok(Response::new(RetrainResponse {}))
    }
}

fn time(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() }
}

fn score(score: forecast::Score) -> Score {
    Score { loss: score.loss, p90_coverage: score.p90_coverage, forecasts: score.forecasts }
}
