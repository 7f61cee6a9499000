//! Each rule on a short timeline.

use std::{collections::VecDeque, time::Duration};

use crate::admission::{
    Class::{self, Batch, Interactive, Standard},
    Policy, Queue, RateLimit, Reason, Refusal, Request, Slot, Verdict,
};

/// A queue of named requests, with a record of its verdicts.
struct Story {
    queue: Queue<char>,
    now: Duration,
    slots: VecDeque<Slot>,
    started: String,
    refused: Vec<(char, Refusal)>,
}

impl Story {
    /// Starts with every slot taken by a standard request.
    fn busy(policy: Policy) -> Self {
        let fillers = ".".repeat(policy.concurrency);
        let queue = Queue::new(policy);
        let mut story =
            Self { queue, now: Duration::ZERO, slots: VecDeque::new(), started: String::new(), refused: Vec::new() };
        story.send(Standard, &fillers);
        story.started.clear();
        story
    }

    fn send(&mut self, class: Class, names: &str) {
        self.send_as(Request { class, ..Request::default() }, names);
    }

    fn send_as(&mut self, request: Request, names: &str) {
        for name in names.chars() {
            self.queue.arrive(self.now, request, name);
            self.record();
        }
    }

    fn finish_oldest(&mut self, count: usize) {
        for _ in 0..count {
            self.queue.finish(self.now, self.slots.pop_front().unwrap());
            self.record();
        }
    }

    fn pass(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    fn record(&mut self) {
        while let Some(event) = self.queue.next_event() {
            match event.verdict {
                Verdict::Start(slot) => {
                    self.slots.push_back(slot);
                    self.started.push(event.payload);
                }
                Verdict::Refuse(refusal) => self.refused.push((event.payload, refusal)),
            }
        }
    }

    fn reasons(&self) -> Vec<(char, Reason)> {
        self.refused.iter().map(|(name, refusal)| (*name, refusal.reason)).collect()
    }
}

fn one_slot(max_waiting: usize) -> Policy {
    Policy { max_waiting, burst: Duration::ZERO, ..Policy::new(1) }
}

#[test]
fn a_clump_of_quick_requests_is_served_whole_time_after_time() {
    let mut story = Story::busy(Policy::new(1));
    for _ in 0..3 {
        story.send(Standard, "abcdefgh");
        story.send(Batch, "yz");
        story.finish_oldest(story.queue.waiting().standard + 3);
        story.pass(1);
    }
    assert_eq!((story.started.len(), story.reasons()), (30, vec![]));
}

#[test]
fn what_is_over_the_length_after_a_second_is_refused_and_slow_requests_get_no_such_grace() {
    let mut story = Story::busy(Policy::new(1));
    story.send(Batch, "b");
    story.send(Standard, "stu");
    story.pass(1);
    story.send(Standard, "v");
    assert_eq!(story.reasons(), ['b', 'u', 'v'].map(|name| (name, Reason::Full)));

    story.pass(9);
    story.finish_oldest(2);
    story.send(Standard, "wxy");
    assert_eq!(story.reasons()[3..], [('y', Reason::Full)]);
}

#[test]
fn interactive_goes_first_and_the_others_share_by_weight() {
    let mut story = Story::busy(one_slot(100));
    story.send(Batch, "bbb");
    story.send(Standard, "ssssssssss");
    story.send(Interactive, "12");
    story.finish_oldest(15);
    assert_eq!(story.started, "12sbssssbssssbs");
}

#[test]
fn batch_is_shed_from_80_percent_then_displaced_and_only_then_is_the_queue_full() {
    let mut story = Story::busy(one_slot(5));
    story.send(Batch, "ab");
    story.send(Standard, "st");
    story.send(Batch, "c");
    story.send(Standard, "uv");
    story.send(Interactive, "i");
    story.send(Standard, "w");
    story.send(Interactive, "j");
    let displaced = |name| (name, Reason::Displaced);
    let expected = [('c', Reason::Crowded), displaced('b'), displaced('a'), ('w', Reason::Full), displaced('v')];
    assert_eq!(story.reasons(), expected);
}

#[test]
fn bytes_bound_the_queue_and_nobody_is_displaced_in_vain() {
    let mut story = Story::busy(Policy { max_waiting_bytes: 100, ..one_slot(100) });
    let sized = |class, bytes| Request { class, bytes, retry: false, ..Request::default() };
    story.send_as(sized(Batch, 20), "ab");
    story.send_as(sized(Standard, 50), "s");
    story.send_as(sized(Standard, 51), "t");
    assert_eq!(story.reasons(), [('t', Reason::Full)]);
    story.send_as(sized(Standard, 50), "u");
    assert_eq!(story.reasons()[1..], [('b', Reason::Displaced), ('a', Reason::Displaced)]);
}

#[test]
fn a_request_past_its_deadline_never_starts() {
    let mut story = Story::busy(one_slot(5));
    story.send(Interactive, "i");
    story.send(Standard, "s");
    story.pass(10);
    story.finish_oldest(1);
    assert_eq!((story.started.as_str(), story.reasons()), ("s", vec![('i', Reason::Expired)]));
}

#[test]
fn age_promotes_batch_to_standard() {
    let mut story = Story::busy(one_slot(2));
    story.send(Batch, "b");
    story.pass(60);
    story.send(Standard, "st");
    story.finish_oldest(2);
    assert_eq!((story.started.as_str(), story.reasons()), ("bs", vec![('t', Reason::Full)]));
}

#[test]
fn a_retry_ranks_one_class_lower() {
    let mut story = Story::busy(one_slot(5));
    story.send(Standard, "s");
    story.send_as(Request { class: Interactive, retry: true, bytes: 0, ..Request::default() }, "r");
    story.send(Interactive, "ij");
    story.send_as(Request { class: Standard, retry: true, bytes: 0, ..Request::default() }, "x");
    story.finish_oldest(4);
    assert_eq!((story.started.as_str(), story.reasons()), ("ijsr", vec![('x', Reason::Crowded)]));
}

#[test]
fn interactive_beyond_its_bucket_neither_overtakes_nor_displaces() {
    let interactive_limit = Some(RateLimit { per_second: 1.0, burst: 2.0 });
    let mut story = Story::busy(Policy { interactive_limit, ..one_slot(5) });
    story.send(Standard, "st");
    story.send(Interactive, "1234");
    story.pass(1);
    story.send(Interactive, "5");
    story.finish_oldest(5);
    assert_eq!(story.started, "125st");
    assert_eq!(story.reasons(), [('4', Reason::Full), ('3', Reason::Displaced)]);
}

#[test]
fn long_requests_hold_half_of_the_slots_while_others_wait_and_all_when_none_does() {
    let mut story = Story::busy(Policy::new(4));
    story.send_as(Request { bytes: 100_000, ..Request::default() }, "LLLLLL");
    story.send(Standard, "ss");
    story.finish_oldest(8);
    assert_eq!(story.started, "LLssLLLL");
}

#[test]
fn batch_holds_half_of_the_slots_while_others_wait_even_once_promoted() {
    let mut story = Story::busy(Policy::new(4));
    story.send(Batch, "bbbb");
    story.pass(60);
    story.send(Standard, "ss");
    story.finish_oldest(4);
    assert_eq!(story.started, "bbss");
}

#[test]
fn retry_after_is_the_time_that_the_backlog_takes_to_clear() {
    let mut story = Story::busy(one_slot(4));
    story.send(Standard, "a");
    story.pass(3);
    story.finish_oldest(1);
    story.send(Standard, "bcdex");
    // Four wait ahead of it, and each takes 3 s.
    assert_eq!(story.refused[0].1.retry_after, Duration::from_secs(15));
    // Standard requests now arrive faster than they are served, so batch has no prospect.
    story.send(Batch, "y");
    assert_eq!(story.refused[1].1.retry_after, Duration::from_mins(1));
}

#[test]
fn raising_the_concurrency_starts_those_who_wait() {
    let mut story = Story::busy(one_slot(5));
    story.send(Standard, "abc");
    story.queue.set_capacity(3, false);
    story.queue.advance(story.now);
    story.record();
    assert_eq!(story.started, "ab");
}

fn from_tenant(tenant: u64) -> Request {
    Request { tenant, ..Request::default() }
}

#[test]
fn tenants_take_turns_and_a_flood_gives_up_its_last_places_to_the_others() {
    let mut story = Story::busy(one_slot(6));
    story.send_as(from_tenant(1), "abcdefg");
    story.send_as(from_tenant(2), "xy");
    story.finish_oldest(6);
    assert_eq!(story.started, "axbycd");
    assert_eq!(story.reasons(), [('g', Reason::Full), ('f', Reason::Displaced), ('e', Reason::Displaced)]);
}

#[test]
fn a_request_that_cannot_start_by_its_deadline_is_refused_at_once_and_a_larger_one_has_longer() {
    let policy = Policy { refuses_early: true, deadline_per_kibibyte: Duration::from_secs(1), ..one_slot(100) };
    let mut story = Story::busy(policy);
    for _ in 0..4 {
        story.send(Standard, ".");
        story.pass(8);
        story.finish_oldest(1);
    }
    story.send(Standard, "abcde");
    story.send_as(Request { bytes: 20 << 10, ..Request::default() }, "l");
    story.send(Interactive, "i");
    assert_eq!(story.reasons(), [('e', Reason::Hopeless)]);
    assert!(story.refused[0].1.retry_after >= Duration::from_secs(30));
}
