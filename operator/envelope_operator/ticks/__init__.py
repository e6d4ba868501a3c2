"""Logical time: a schedule's ticks, what became of each, and which upstream ticks one needs. Pure."""
