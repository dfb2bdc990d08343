"""From raw records and columns to checked events, and back."""
