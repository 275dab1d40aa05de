"""Reading turns any source into a database, in four stages around one frozen `Schema`.

1. `sources` opens files and frames, whole or in parts, as tables or as lines of text.
2. `infer` makes the schema from the first rows and from facts about all rows. Only it may ask the user.
3. `decode` turns each part into rows, by the schema and without guessing.
4. `assemble` joins the parts' labels, transactions and versions. Data in memory is one part.

`loading` runs the stages. None of them can tell how the data was cut, so every cut gives the same rows.
"""
