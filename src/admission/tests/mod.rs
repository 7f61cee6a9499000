mod overload;
mod properties;
mod rules;
