"""The arithmetic on blocks of rows that have missing cells."""
