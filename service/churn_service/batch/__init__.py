"""The scoring job: a table in, a table of scores out, on one machine or on Ray."""
