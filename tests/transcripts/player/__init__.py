"""Reads transcripts, and plays them on each surface. docs/development.md has their format."""
