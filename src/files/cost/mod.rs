//! Usage files, price lists and spot traces.
