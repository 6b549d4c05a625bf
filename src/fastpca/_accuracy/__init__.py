"""The accuracy policy: whether a variance is resolved, and whether it is zero."""
