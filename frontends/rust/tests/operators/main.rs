//! Every operator, on the models that the differential generator wrote.

mod backends;
mod goldens;
mod mutated;
mod table;
