//! Which past minutes every pod reported in, from the number of its samples in each. A rate over samples that broke
//! off reads low, and must not pass for a lull.

use std::ops::Range;

use super::{Column, promql::Window};

/// A pod's pace of samples is taken over this many minutes, so the counts must reach as far beyond each end.
pub(super) const CONTEXT_MINUTES: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Attendance {
    pub reporting: u32,
    /// Pods that report before and after, and not in this minute.
    silent: u32,
}

impl Attendance {
    pub fn is_complete(self) -> bool {
        self.reporting > 0 && self.silent == 0
    }

    pub fn has_only_silent_pods(self) -> bool {
        self.reporting == 0 && self.silent > 0
    }
}

/// For each of `minutes`, as seen through `window`. `pods` has each pod's samples a minute, with the context.
pub(super) fn attendance(pods: &[Column], minutes: usize, window: Window) -> Vec<Attendance> {
    let mut attendance = vec![Attendance::default(); minutes];
    for pod in pods {
        let samples = Samples::of(pod, minutes + 2 * CONTEXT_MINUTES);
        for (minute, attendance) in (CONTEXT_MINUTES..).zip(&mut attendance) {
            if samples.are_unbroken(minute, window.minutes()) {
                attendance.reporting += 1;
            } else if samples.surround(minute) {
                attendance.silent += 1;
            }
        }
    }
    attendance
}

/// How many samples one pod has before each minute.
struct Samples(Vec<f64>);

impl Samples {
    fn of(pod: &Column, minutes: usize) -> Self {
        let mut before = vec![0.0; minutes + 1];
        for (minute, count) in pod.points() {
            before[minute + 1] = count;
        }
        for minute in 1..before.len() {
            before[minute] += before[minute - 1];
        }
        Self(before)
    }

    fn within(&self, minutes: Range<usize>) -> f64 {
        self.0[minutes.end] - self.0[minutes.start]
    }

    /// Whether the window that ends with `minute` is less than one sample short of the pace before it, and after it.
    fn are_unbroken(&self, minute: usize, length: usize) -> bool {
        let (start, end) = (minute + 1 - length, minute + 1);
        let (own, rest) = (self.within(start..end), CONTEXT_MINUTES - length);
        let keeps_pace = |others: Range<usize>| (own + 1.0) * rest as f64 > self.within(others) * length as f64;
        own > 1.0 && keeps_pace(start - rest..start) && keeps_pace(end..end + rest)
    }

    fn surround(&self, minute: usize) -> bool {
        self.within(minute - CONTEXT_MINUTES..minute) > 0.0
            && self.within(minute + 1..minute + 1 + CONTEXT_MINUTES) > 0.0
    }
}
