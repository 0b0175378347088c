"""How each other library is called at its best. Importing a module here imports its libraries."""
