"""The components that reshape rows or steer a run, and reach no store."""
