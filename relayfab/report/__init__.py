"""Results as pictures, pages and tables for other programs. It runs nothing itself."""
