"""From predictions to the tables of a validation study."""
