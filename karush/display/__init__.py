"""Results and documents as text, HTML, Markdown, LaTeX and CSV, and the progress display."""
