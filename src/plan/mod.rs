//! How many replicas a forecast and a queue call for.
