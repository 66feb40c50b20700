"""From verdicts to what a user gets: sentences, reports, suggested commands and the matrix."""
