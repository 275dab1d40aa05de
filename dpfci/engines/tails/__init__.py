"""P(support ≥ s): by the recurrence, by a series with a bound on its error, or by the Poisson model."""
