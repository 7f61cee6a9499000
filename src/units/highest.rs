//! A sliding maximum.

use std::collections::VecDeque;

/// The highest of the values recorded within a window of time.
#[derive(Clone, Debug)]
pub struct Highest<T> {
    window_seconds: i64,
    /// Falling values at rising seconds: no other can be the highest again.
    candidates: VecDeque<(i64, T)>,
}

impl<T: Copy + PartialOrd> Highest<T> {
    pub fn within(window_seconds: i64) -> Self {
        Self { window_seconds, candidates: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    /// Returns the highest value of the window that ends at `second`, this one included.
    pub fn record(&mut self, second: i64, value: T) -> T {
        while self.candidates.pop_front_if(|(seen, _)| *seen + self.window_seconds <= second).is_some() {}
        while self.candidates.pop_back_if(|(_, kept)| *kept <= value).is_some() {}
        self.candidates.push_back((second, value));
        self.candidates[0].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_counts_until_it_is_a_window_old() {
        let mut highest = Highest::within(30);
        let seen = [(0, 5), (15, 9), (30, 2), (45, 3), (60, 1), (75, 1)];
        assert_eq!(seen.map(|(second, value)| highest.record(second, value)), [5, 9, 9, 3, 3, 1]);
    }
}
