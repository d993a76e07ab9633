"""Action spaces, geometry and the types that all layers share."""
