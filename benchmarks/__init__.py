"""Speed, accuracy and memory of fastpca beside its peers. Run ``python -m benchmarks --help``."""
