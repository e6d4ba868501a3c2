"""Serializers: how a row becomes a message."""
