"""History matching on the unit cube: rules, the region that they leave, and its sampler."""
