"""Each kind of file, read into a `Table` of text."""
