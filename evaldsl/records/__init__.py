"""What a run leaves behind: a record for each row, and a summary of them all."""
