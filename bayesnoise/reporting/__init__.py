"""Results for people: the report, the notebook displays and CSV files for spreadsheets."""
