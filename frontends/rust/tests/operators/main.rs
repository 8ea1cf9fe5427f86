//! Every operator, on the models that the differential generator wrote.

mod goldens;
mod mutated;
mod table;
