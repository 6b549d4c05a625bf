"""The version, which pyproject.toml and meson.build repeat."""

__version__ = "0.1.0"
