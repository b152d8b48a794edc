"""What people look at: progress on a terminal, and pages with plots."""
