"""Time models: how planners read and write times."""
