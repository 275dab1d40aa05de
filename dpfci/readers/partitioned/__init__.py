"""Reading data that no process could hold whole, as tasks of a `PartStore`."""
