"""bunchline as trainers use it, each figure beside its peer and its target."""
