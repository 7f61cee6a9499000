//! The metrics of what stands before the replicas.

use super::{FIRST, Metric, Preset, Term, URGENT, named, only, with_queue};
use crate::spec::{ByBound, RouterKind};

pub(in crate::observe) fn router_preset(kind: RouterKind) -> &'static Preset {
    match kind {
        RouterKind::Foresail => &GATEWAY,
        RouterKind::LlmD => &LLM_D,
        RouterKind::Dynamo => &DYNAMO,
        RouterKind::Istio => &ISTIO,
    }
}

const fn with_waits(waits: Metric, waiting: Metric) -> Preset {
    let bounded = ByBound { queue_wait: Some(waits), time_to_first_token: None, inter_token_latency: None };
    Preset { waits_before_engine: true, bounded, ..with_queue(waiting) }
}

const GATEWAY: Preset = Preset {
    running: Some(named(&["foresail_gateway_running"])),
    counters: &[
        (Term::Arrived, only(FIRST, &["foresail_gateway_arrivals_total"])),
        (Term::Interactive, only(r#",attempt="first",class="interactive""#, &["foresail_gateway_arrivals_total"])),
        (Term::Refused, only(URGENT, &["foresail_gateway_shed_total"])),
        (Term::Expired, only(URGENT, &["foresail_gateway_late_total"])),
        (Term::Failed, only(r#",class!="batch",reason="upstream""#, &["foresail_gateway_failed_total"])),
        (Term::LeftQueue, only(r#",class!="batch",stage="waiting""#, &["foresail_gateway_abandoned_total"])),
    ],
    gauges: &[
        (Term::BatchWaiting, only(r#",class="batch""#, &["foresail_gateway_waiting"])),
        (Term::StoredDue, named(&["foresail_gateway_stored_due_requests"])),
        (Term::StoredDueSeconds, named(&["foresail_gateway_stored_due_seconds"])),
        (Term::StoredServiceSeconds, named(&["foresail_gateway_stored_service_seconds"])),
    ],
    ..with_waits(
        only(URGENT, &["foresail_gateway_wait_seconds"]),
        only(r#",class!="batch""#, &["foresail_gateway_waiting"]),
    )
};

/// Its `request_total` leaves out what is queued or shed. These need its flow control, and count a request as it
/// leaves the queue.
const LLM_D: Preset = Preset {
    reports_by: Some(named(&["llm_d_epp_ready_endpoints"])),
    counters: &[
        (Term::Finished, only(r#",outcome=~"(?i)dispatched""#, &["llm_d_epp_flow_control_requests_total"])),
        (Term::Refused, only(r#",outcome!~"(?i)dispatched""#, &["llm_d_epp_flow_control_requests_total"])),
    ],
    ..with_waits(
        only(r#",outcome=~"(?i)dispatched""#, &["llm_d_epp_flow_control_request_queue_duration_seconds"]),
        named(&["llm_d_epp_flow_control_queue_size"]),
    )
};

/// Its `queued_requests` would count the engines' queues again, and prompts that are being read.
const DYNAMO: Preset = Preset {
    reports_by: Some(named(&["dynamo_frontend_requests_started_total"])),
    counters: &[(Term::Arrived, named(&["dynamo_frontend_requests_started_total"]))],
    ..with_queue(named(&["dynamo_frontend_router_queue_pending_requests"]))
};

/// Each call is reported at both ends, and counts when it is over. Code 0 is a client that left.
const ISTIO_CALLS: Metric = only(r#",reporter="destination""#, &["istio_requests_total"]);

const ISTIO: Preset = Preset {
    reports_by: Some(ISTIO_CALLS),
    counters: &[(Term::Arrived, ISTIO_CALLS)],
    // It has no queue, and so this never has a series.
    ..with_queue(only(r#",reporter="none""#, &["istio_requests_total"]))
};
