"""The model, the accumulator of moments, and what follows from a fit."""
