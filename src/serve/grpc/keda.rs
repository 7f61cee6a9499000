//! KEDA's external scaler: the same count as the external metrics API gives.

use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status};

use super::{
    proto::keda::{
        GetMetricSpecResponse, GetMetricsRequest, GetMetricsResponse, IsActiveResponse, MetricSpec, MetricValue,
        ScaledObjectRef, external_scaler_server::ExternalScaler,
    },
    refusal,
};
use crate::{
    cluster::{Key, METRIC},
    control::Control,
};

const STREAM_PERIOD: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Keda(pub Control);

impl Keda {
    /// The scaler is always in the `ScaledObject`'s own namespace, which its author cannot choose.
    fn replicas(&self, object: &ScaledObjectRef) -> Result<u32, Status> {
        let metadata = |key: &str| object.scaler_metadata.get(key).map(String::as_str).filter(|it| !it.is_empty());
        let scaler = metadata("scaler").ok_or_else(|| {
            Status::invalid_argument("the trigger's metadata needs `scaler`, the name of a PredictiveScaler")
        })?;
        let answer = self.0.answer(&Key::new(&object.namespace, scaler), metadata("role"), metadata("pool"));
        answer.map(|answer| answer.published).map_err(|why| refusal(&why))
    }

    /// With no decision this fails, because KEDA takes `false` as leave to scale to zero.
    fn activity(&self, object: &ScaledObjectRef) -> Result<IsActiveResponse, Status> {
        Ok(IsActiveResponse { result: self.replicas(object)? > 0 })
    }
}

#[tonic::async_trait]
impl ExternalScaler for Keda {
    type StreamIsActiveStream = BoxStream<'static, Result<IsActiveResponse, Status>>;

    /// Never fails: KEDA would give the HPA no metric, and it would then scale on CPU
    /// (<https://github.com/kedacore/keda/issues/7729>).
    async fn get_metric_spec(&self, _: Request<ScaledObjectRef>) -> Result<Response<GetMetricSpecResponse>, Status> {
        let spec = MetricSpec { metric_name: METRIC.to_owned(), target_size: 1, target_size_float: 1.0 };
        Ok(Response::new(GetMetricSpecResponse { metric_specs: vec![spec] }))
    }

    async fn get_metrics(&self, request: Request<GetMetricsRequest>) -> Result<Response<GetMetricsResponse>, Status> {
        let replicas = self.replicas(&request.into_inner().scaled_object_ref.unwrap_or_default())?;
        // KEDA reads the float from 2.17 on, and the integer before.
        let value = MetricValue {
            metric_name: METRIC.to_owned(),
            metric_value: replicas.into(),
            metric_value_float: replicas.into(),
        };
        Ok(Response::new(GetMetricsResponse { metric_values: vec![value] }))
    }

    async fn is_active(&self, request: Request<ScaledObjectRef>) -> Result<Response<IsActiveResponse>, Status> {
        self.activity(request.get_ref()).map(Response::new)
    }

    /// For a trigger of type `external-push`. An error ends the stream, and KEDA opens another.
    async fn stream_is_active(
        &self,
        request: Request<ScaledObjectRef>,
    ) -> Result<Response<Self::StreamIsActiveStream>, Status> {
        let (keda, object) = (self.clone(), request.into_inner());
        let ticks = stream::unfold(tokio::time::interval(STREAM_PERIOD), async |mut interval| {
            interval.tick().await;
            Some(((), interval))
        });
        Ok(Response::new(ticks.map(move |()| keda.activity(&object)).boxed()))
    }
}
