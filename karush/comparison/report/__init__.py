"""What is made of a study's rows: findings, tables, figures and the report."""
