"""Drawing results that are already computed."""
