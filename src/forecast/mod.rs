//! Quantile forecasts of the arrival rate.
