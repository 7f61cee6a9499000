//! Which replica has the fewest requests. Loads move by one, so each change takes constant time.

#[derive(Clone, Debug, Default)]
pub(super) struct Loads {
    /// The replicas at each load.
    levels: Vec<Vec<usize>>,
    /// By replica: its load, and its place in that level.
    places: Vec<Option<(usize, usize)>>,
    /// No level below this holds a replica.
    lowest: usize,
}

impl Loads {
    /// `None` takes the replica out.
    #[inline]
    pub fn set(&mut self, replica: usize, load: Option<usize>) {
        if replica >= self.places.len() {
            self.places.resize(replica + 1, None);
        }
        if let Some((old, place)) = self.places[replica] {
            let level = &mut self.levels[old];
            self.places[level[level.len() - 1]] = Some((old, place));
            level.swap_remove(place);
        }
        self.places[replica] = load.map(|load| {
            if load >= self.levels.len() {
                self.levels.resize_with(load + 1, Vec::new);
            }
            self.levels[load].push(replica);
            self.lowest = self.lowest.min(load);
            (load, self.levels[load].len() - 1)
        });
        while self.levels.get(self.lowest).is_some_and(Vec::is_empty) {
            self.lowest += 1;
        }
    }

    /// A replica with the least load, and that load.
    #[inline]
    pub fn least(&self) -> Option<(usize, usize)> {
        Some((*self.levels.get(self.lowest)?.last()?, self.lowest))
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_scan() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let (mut ranked, mut loads) = (Loads::default(), [None; 6]);
        for _ in 0..2000 {
            let replica = random.random_range(0..loads.len());
            loads[replica] = random.random_bool(0.5).then(|| random.random_range(0..5));
            ranked.set(replica, loads[replica]);
            assert_eq!(ranked.least().map(|(_, load)| load), loads.into_iter().flatten().min());
            assert!(ranked.least().is_none_or(|(replica, load)| loads[replica] == Some(load)));
        }
    }
}
