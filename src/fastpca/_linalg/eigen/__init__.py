"""One symmetric eigenproblem."""
