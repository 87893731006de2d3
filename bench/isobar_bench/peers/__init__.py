"""isobar beside Flink, Storm and DuckDB, on the same input and with the same answers."""
