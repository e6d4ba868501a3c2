"""Translators: raw messages to typed fields, as column expressions."""
