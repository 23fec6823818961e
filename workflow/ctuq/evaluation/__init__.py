"""From a method's predictions to the tables of a study."""
