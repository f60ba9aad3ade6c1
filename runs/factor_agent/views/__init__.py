"""What the pages and the API show. Each view is computed here once, and served to both."""
