"""The Krylov route: block Lanczos, the search that drives it, and forecasts of its work."""
