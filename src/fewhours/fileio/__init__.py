"""File input and output: text, tables, atomic writes, the overwrite policy and the cache."""
