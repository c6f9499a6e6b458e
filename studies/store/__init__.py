"""Stored studies: the JSON-LD document, its schema, and the MongoDB store."""
