"""Rules that tell signal from noise, to choose the number of components."""
