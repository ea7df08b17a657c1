"""Text, graphs and plots for people."""
