//! `decide`, against a model of the cluster and the workers.

mod admission;
mod keys;
mod rules;
mod savepoints;
mod scaling;
mod upgrades;
mod workers;
mod world;
