"""What every row of a table obeys: the kinds of rule, the search for them, and their written form."""
