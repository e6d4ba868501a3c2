"""The options of every built-in component, apart from its code so that the operator can validate them."""
