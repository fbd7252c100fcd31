"""Deep CFR's data collection: Monte Carlo traversals of a game under three networks."""
