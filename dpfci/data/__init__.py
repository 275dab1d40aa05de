"""Labels in, integer arrays out: the database, its readers and the generator."""
