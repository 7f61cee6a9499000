//! A moving average.

use std::collections::VecDeque;

#[derive(Clone, Debug)]
pub(super) struct Recent {
    values: VecDeque<f64>,
    most: usize,
}

impl Recent {
    pub fn new(most: usize) -> Self {
        Self { values: VecDeque::new(), most }
    }

    pub fn push(&mut self, value: f64) {
        if self.values.len() == self.most {
            self.values.pop_front();
        }
        self.values.push_back(value);
    }

    pub fn mean(&self) -> f64 {
        self.values.iter().sum::<f64>() / self.values.len() as f64
    }
}
