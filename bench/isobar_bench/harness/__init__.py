"""What every benchmark uses: options, measured processes, checks of answers, tables and plots."""
