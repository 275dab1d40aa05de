"""A database that hands out its records in parts and in blocks, as one beyond memory does."""

from dpfci.database.plain import PlainDatabase


def in_parts(database, *cuts):
    class Parted(PlainDatabase):
        def each_part(self, function, *arguments):
            for start, stop in zip([0, *cuts], [*cuts, len(self)], strict=True):
                yield function(database.between(start, stop), *arguments)

        each_block = each_part

    return Parted.sharing(database)
