"""What every layer uses: errors, files, settings, devices and progress."""
