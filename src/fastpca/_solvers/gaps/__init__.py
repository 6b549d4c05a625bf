"""The routes for tables with missing cells."""
