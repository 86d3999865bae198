mod in_place;
mod reads;
