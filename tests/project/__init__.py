"""The docs, the examples, the wheel and the order of the layers."""
