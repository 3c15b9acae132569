"""Local and complete search on sums of tables and clauses."""
