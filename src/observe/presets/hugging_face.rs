//! The metrics of Text Generation Inference and Text Embeddings Inference.

use super::{Metric, Preset, Term, named, only, with_queue};
use crate::spec::ByBound;

const TGI_WAIT: Metric = named(&["tgi_request_queue_duration"]);
const TGI_STREAM: Metric = named(&["tgi_request_mean_time_per_token_duration"]);

/// `tgi_request_count` is left out: the chat routes count each request twice.
pub(super) const TGI: Preset = Preset {
    running: Some(named(&["tgi_batch_current_size"])),
    starts_without_series: true,
    counters: &[
        (Term::Finished, named(&["tgi_request_success"])),
        (Term::Refused, only(r#",err!~"validation|template|dropped""#, &["tgi_request_failure"])),
        (Term::Cancelled, only(r#",err="dropped""#, &["tgi_request_failure"])),
        (Term::InputTokens, named(&["tgi_request_input_length_sum"])),
        (Term::Prompts, named(&["tgi_request_input_length_count"])),
        (Term::OutputTokens, named(&["tgi_request_generated_tokens_sum"])),
        (Term::AnswerTokens, named(&["tgi_request_generated_tokens_sum"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, TGI_WAIT),
        (Term::TotalSeconds, Term::Timed, named(&["tgi_request_duration"])),
        (Term::InterTokenSeconds, Term::InterTokens, TGI_STREAM),
    ],
    bounded: ByBound { queue_wait: Some(TGI_WAIT), time_to_first_token: None, inter_token_latency: Some(TGI_STREAM) },
    ..with_queue(named(&["tgi_queue_size"]))
};

const TEI_WAIT: Metric = named(&["te_embed_queue_duration", "te_predict_queue_duration"]);

/// A model either embeds or predicts. These series count each input of a call, as the queue does.
pub(super) const TEI: Preset = Preset {
    starts_without_series: true,
    counters: &[
        (Term::Finished, named(&["te_embed_success", "te_predict_success"])),
        (Term::Refused, only(r#",err=~"overloaded|inference""#, &["te_request_failure"])),
        (Term::Cancelled, only(r#",err="dropped""#, &["te_request_failure"])),
    ],
    histograms: &[
        (Term::QueueSeconds, Term::Queued, TEI_WAIT),
        (Term::TotalSeconds, Term::Timed, named(&["te_embed_duration", "te_predict_duration"])),
    ],
    bounded: ByBound { queue_wait: Some(TEI_WAIT), time_to_first_token: None, inter_token_latency: None },
    ..with_queue(named(&["te_queue_size"]))
};
