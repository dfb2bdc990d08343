"""Files as input and output: reading edge lists, following one, and the JSON Lines sink."""
