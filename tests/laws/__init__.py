"""What must hold of every result."""
