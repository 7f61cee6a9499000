//! An engine's queue, straight from its own page of metrics.

use super::presets::{Metric, Preset, preset};
use crate::{admission::EngineQueue, spec::Engine};

/// `None` if the page is no known engine's.
pub fn read_queue(page: &str) -> Option<EngineQueue> {
    Engine::ALL.into_iter().map(preset).find_map(|preset| {
        let waiting = gauge(page, preset, preset.waiting)?;
        let for_room = preset.waiting_for_room.and_then(|metric| gauge(page, preset, metric));
        let running = preset.running.and_then(|metric| gauge(page, preset, metric));
        Some(EngineQueue { running, waiting: for_room.unwrap_or(waiting) })
    })
}

fn gauge(page: &str, preset: &Preset, metric: Metric) -> Option<usize> {
    // Only a filter that asks for a label's value is applied. The others pick a total, which is the largest.
    let label = metric.filter.strip_prefix(',').filter(|label| !label.contains(['!', '~']) && !label.ends_with("\"\""));
    let values = |name: String| {
        let starts =
            memchr::memmem::find_iter(page.as_bytes(), &name).filter(|at| *at == 0 || page[..*at].ends_with('\n'));
        let rests = starts.filter_map(|at| page[at + name.len()..].lines().next());
        let rests = rests.filter(|rest| rest.starts_with(['{', ' ']) && label.is_none_or(|label| rest.contains(label)));
        let values = rests.filter_map(|rest| rest.rsplit('}').next()?.split_whitespace().next()?.parse::<f64>().ok());
        values.reduce(|a, b| if preset.repeated_over.is_empty() { a + b } else { a.max(b) })
    };
    metric.spellings().find_map(values).map(|value| value as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vllms_engines_add_up_and_sglangs_ranks_repeat_each_other() {
        let vllm = r#"# HELP vllm:num_requests_running Number of requests.
vllm:num_requests_running{engine="0",model_name="a }b"} 16.0
vllm:num_requests_running{engine="1",model_name="a }b"} 4.0
vllm:num_requests_waiting{engine="0"} 9.0
vllm:num_requests_waiting_by_reason{engine="0",reason="capacity"} 3.0
vllm:num_requests_waiting_by_reason{engine="0",reason="deferred"} 6.0"#;
        assert_eq!(read_queue(vllm), Some(EngineQueue { running: Some(20), waiting: 3 }));
        let sglang = "sglang:num_queue_reqs{tp_rank=\"0\"} 2\nsglang:num_queue_reqs{tp_rank=\"1\"} 2\n";
        assert_eq!(read_queue(sglang), Some(EngineQueue { running: None, waiting: 2 }));
        assert_eq!(read_queue("process_open_fds 7\n"), None);
    }
}
