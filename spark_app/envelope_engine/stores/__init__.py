"""What the inputs and the outputs of one store share."""
