"""Where the tall blocks of a solve live: in this process, or on a cluster."""
