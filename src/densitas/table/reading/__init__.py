"""From a file's bytes to a frame of cells. What the cells mean is for `table.text` and the schema to say."""
