//! Spot capacity that follows a recording.

use jiff::SignedDuration;

/// How many spot replicas each zone had on offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Market {
    pub zones: Vec<String>,
    /// From this long after the first row. At least two, in order.
    pub rows: Vec<(SignedDuration, Vec<u32>)>,
}

impl Market {
    pub fn length(&self) -> SignedDuration {
        self.rows.last().map_or(SignedDuration::ZERO, |(offset, _)| *offset)
    }

    pub fn supply(&self, zone: usize, notice: SignedDuration) -> SpotSupply {
        let offers = self.rows.iter().map(|(offset, counts)| (offset.as_secs() as u32, counts[zone]));
        SpotSupply { offers: offers.collect(), notice }
    }
}

/// One zone of a [`Market`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpotSupply {
    /// From each second on, this many replicas can be had. At the last row's second the recording starts again.
    pub offers: Vec<(u32, u32)>,
    /// From the warning to the loss of a node.
    pub notice: SignedDuration,
}

impl SpotSupply {
    pub(super) fn on_offer(&self, second: u32) -> u32 {
        let length = self.offers.last().map_or(0, |(from, _)| *from);
        let offset = second % length.max(1);
        let begun = self.offers.partition_point(|(from, _)| *from <= offset);
        self.offers[..begun].last().map_or(0, |(_, replicas)| *replicas)
    }
}
