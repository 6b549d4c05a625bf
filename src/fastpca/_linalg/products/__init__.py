"""Matrix products, projection and reconstruction."""
