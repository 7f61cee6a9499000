//! The cost review's page.
