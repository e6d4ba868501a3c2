"""The engine of Envelope Operator: it runs a graph of steps on Spark or on the native runtime."""
