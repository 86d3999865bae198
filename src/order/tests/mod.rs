mod best_fit;
mod bijection;
mod draw;
mod golden;
mod helpers;
mod plan;
mod split;
mod strata;
