//! Quantities that must not be mixed up.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, Div, Mul, Sub},
};

use serde::{Deserialize, Serialize};

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
        pub struct $name(pub f64);

        impl $name {
            pub const ZERO: Self = Self(0.0);
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Div<f64> for $name {
            type Output = Self;
            fn div(self, divisor: f64) -> Self {
                Self(self.0 / divisor)
            }
        }

        impl Div for $name {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
                parts.fold(Self::ZERO, Add::add)
            }
        }
    };
}

quantity! {
    /// Requests a second, whatever their lengths.
    Rate
}

quantity! {
    /// Reference requests a second. A request that takes twice as much of a replica counts as two.
    Work
}

impl Work {
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }
}

quantity! {
    /// In the one currency that a scaler's prices are given in.
    Money
}

quantity! {
    /// A MIG slice, or a share of a time-sliced GPU, is a part of one.
    Gpus
}

impl Gpus {
    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

/// A count that is ordered. The plan counts units of capacity, which are the same only while all replicas are alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Replicas(pub u32);

impl Replicas {
    /// As in "1 replica" and "3 replicas".
    pub fn in_words(self) -> String {
        format!("{self} replica{}", if self.0 == 1 { "" } else { "s" })
    }
}

impl fmt::Display for Replicas {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl From<Replicas> for f64 {
    fn from(replicas: Replicas) -> Self {
        replicas.0.into()
    }
}

/// Rounds to this many significant digits. JSON has no NaN or infinity, so those become 0.
pub fn significant(value: f64, digits: usize) -> f64 {
    // Through text, since scaling by a power of ten leaves a tail such as 0.30000000000000004.
    let decimals = digits.saturating_sub(1);
    format!("{value:.decimals$e}").parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(0.0)
}
