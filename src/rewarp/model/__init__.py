"""The maths, once: filters, positions, borders, number formats, and the descriptions of the two problems."""
