mod overload;
mod properties;
mod routing;
mod rules;
