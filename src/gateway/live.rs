//! A request that its caller waits for, or offers to.

use std::time::Duration;

use http::{Response, request::Parts};
use http_body::Body;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::{
    Gateway, affinity,
    cache::{self, Lookup},
    deferred::{self, Preference},
    error::ApiError,
    meter::{Meter, Metered, estimate_prompt, tokens_in},
    settings::NamedClass,
};
use crate::{
    admission::{Class, Request},
    proxy::{Call, Received, Rejection, headers},
};

impl Gateway {
    pub(super) async fn serve_live(&self, head: Parts, body: Incoming) -> Result<Response<Metered>, ApiError> {
        let account = self.tenants.of(&head.headers)?;
        let mut request = Request { tenant: account.number, ..self.proxy.classify(&head) };
        let preference = Preference::of(&head.headers);
        let may_overflow = self.settings.overflow.contains(&NamedClass(request.class));
        let patience = preference.wait.filter(|_| preference.is_async && may_overflow);
        if preference.is_async && patience.is_none() {
            account.admit(0)?;
            let storing = async {
                let received = self.proxy.receive(&head, body).await?;
                deferred::store_request(self, &account, &head, received.body()).await
            };
            return Box::pin(storing).await.map(Metered::free);
        }

        // What a tenant may not send is no demand, so this comes before the request is counted.
        let admitted_with = tokens_in(self.proxy.config.max_body_bytes.min(body.size_hint().lower() as usize));
        account.admit(admitted_with)?;
        if account.quota().is_over_budget() {
            request.class = Class::Batch;
        }
        let mut meter = Meter::new(account, admitted_with);
        let received = if meter.account.settings.cache_for.is_some() {
            match Box::pin(self.take_in_unless_cached(&head, body, request, &mut meter)).await? {
                Ok(received) => received,
                Err(cached) => return Ok(cached),
            }
        } else {
            self.proxy.take_in(&head, body, request).await?
        };
        self.queue_and_forward(head, received, request, patience, meter).await
    }

    /// The inner `Err` is the cache's answer, which was no demand.
    async fn take_in_unless_cached(
        &self,
        head: &Parts,
        body: Incoming,
        request: Request,
        meter: &mut Meter,
    ) -> Result<Result<Received, Response<Metered>>, ApiError> {
        if self.proxy.is_draining() {
            return Err(Rejection::Draining.into());
        }
        let received = self.proxy.receive(head, body).await?;
        if Call::read(head.uri.path(), received.body()).is_repeatable {
            match cache::look_up(self.store()?, &meter.account, head, received.body()).await {
                Lookup::Hit(response) => return Ok(Err(Metered::free(*response))),
                Lookup::Miss(filling) => meter.filling = filling,
            }
        }
        self.proxy.gate.count_arrival(request).upload_is_over();
        Ok(Ok(received))
    }

    /// With `patience`, a request that the queue refuses or keeps for that long is stored.
    async fn queue_and_forward(
        &self,
        mut head: Parts,
        received: Received,
        request: Request,
        patience: Option<Duration>,
        mut meter: Meter,
    ) -> Result<Response<Metered>, ApiError> {
        let call = Call::read(head.uri.path(), received.body());
        let (request, estimated_prompt) = (self.proxy.measure(request, &call), estimate_prompt(&call));
        let affinity = affinity::keys(request.tenant, &head.headers, call.prompt);
        if self.proxy.gate.has_queue() {
            headers::copy_out_of_buffer(&mut head);
        }
        let permit = match patience {
            None => self.proxy.gate.admit(request, affinity).await?,
            Some(patience) => {
                let Ok(Ok(permit)) = Box::pin(timeout(patience, self.proxy.gate.admit(request, affinity))).await else {
                    let storing = deferred::store_request(self, &meter.account, &head, received.body());
                    return Box::pin(storing).await.map(Metered::free);
                };
                permit
            }
        };
        meter.begin_work(estimated_prompt);
        // Boxed so that thousands of held requests do not each carry it.
        match Box::pin(self.proxy.forward(head, received, Some(permit))).await {
            Ok(response) => Ok(meter.follow(response)),
            Err(rejection) => {
                meter.waive();
                Err(rejection.into())
            }
        }
    }
}
