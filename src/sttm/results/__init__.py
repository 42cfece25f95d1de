"""From recorded draws to tables, scores and predictions."""
