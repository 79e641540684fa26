"""People's labels: the file that keeps them, the random sample that they are taken on, and what they say of a judge."""
