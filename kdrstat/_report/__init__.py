"""All wording, tables and plots."""
