//! The least of many keys that keep changing.

const ABSENT: u128 = u128::MAX;

/// A winner tree. Each node holds a key above its entry's index, so that a match is one branchless `min`.
#[derive(Clone, Debug)]
pub(super) struct Tournament {
    /// The root is at 1, and the second half are the leaves.
    nodes: Vec<u128>,
}

impl Tournament {
    pub fn new() -> Self {
        Self { nodes: vec![ABSENT; 2] }
    }

    /// `None` takes the entry out.
    #[inline]
    pub fn set(&mut self, index: usize, key: Option<u64>) {
        while index >= self.nodes.len() / 2 {
            self.double();
        }
        let mut winner = key.map_or(ABSENT, |key| u128::from(key) << 64 | index as u128);
        let mut node = self.nodes.len() / 2 + index;
        while node > 1 {
            self.nodes[node] = winner;
            winner = winner.min(self.nodes[node ^ 1]);
            node /= 2;
        }
        self.nodes[1] = winner;
    }

    /// The index and key of the least entry.
    #[inline]
    pub fn least(&self) -> Option<(usize, u64)> {
        let root = self.nodes[1];
        (root != ABSENT).then_some((root as u64 as usize, (root >> 64) as u64))
    }

    #[cold]
    fn double(&mut self) {
        let leaves = self.nodes.len();
        let mut nodes = vec![ABSENT; 2 * leaves];
        nodes[leaves..leaves + leaves / 2].copy_from_slice(&self.nodes[leaves / 2..]);
        for node in (1..leaves).rev() {
            nodes[node] = nodes[2 * node].min(nodes[2 * node + 1]);
        }
        self.nodes = nodes;
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_scan_as_it_grows() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let (mut tree, mut keys) = (Tournament::new(), [None; 40]);
        for turn in 0..2000 {
            let index = random.random_range(0..=(turn / 20).min(39));
            keys[index] = random.random_bool(0.7).then(|| random.random_range(0..50));
            tree.set(index, keys[index]);
            let entries = keys.iter().enumerate().filter_map(|(index, key)| Some((index, (*key)?)));
            assert_eq!(tree.least(), entries.min_by_key(|(_, key)| *key));
        }
    }
}
