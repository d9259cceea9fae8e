"""Values between steps, and the types that steps declare for them."""
