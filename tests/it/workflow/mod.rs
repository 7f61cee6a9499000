//! The data team's commands.
