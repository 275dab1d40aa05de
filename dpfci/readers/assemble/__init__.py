"""Assembly joins the rows of all parts into one database."""
