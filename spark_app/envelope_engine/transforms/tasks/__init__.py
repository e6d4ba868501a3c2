"""Tasks: steps that do something other than make rows."""
