//! The real core against a modelled fleet.
