"""What a component is given, and the classes that it extends."""
