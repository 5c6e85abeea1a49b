"""What every layer needs: errors, options, progress, threads, memory limits and safe writing."""
