"""The limits on input. docs/events.md states them."""

ID_BYTES = 4096
RECORD_BYTES = 16 * 2**20  # also of a line in a file
ARRAY_FILE_BYTES = 256 * 2**20  # of a file that is one JSON array over many lines, which is read whole
EVENTS_IN_RECORD = 500_000
SEPARATORS_IN_LINE = 100_000  # of one kind, in the rows that show a table's layout
REJECTIONS_OF_RECORD = 1000
REJECTED_TEXT_BYTES = 1024

# Common neighbours squares the weights. (10¹⁵)² leaves eight orders of float32's range for the sums over paths.
WEIGHT = 1e15

# The year 5138 in seconds, and 1973 in milliseconds: no real time in one unit passes for one in the other.
EPOCH_SECONDS = 1e11
